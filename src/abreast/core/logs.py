"""Logging configuration, with text or JSON Lines output.

Exception messages and third-party log messages may contain prompts or API keys, so both are omitted
unless `verbatim` is set. The log records the exception type and source location instead.
"""

import json
import logging
import traceback
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, override

_TRUSTED_LOGGERS = ("abreast", "uvicorn")
# The messages of these exceptions derive from source code, never from user data.
_TRUSTED_ERRORS = (ImportError, NameError)


def build_log_extra(**values: object) -> dict[str, object]:
    """Build the `extra` argument of a log call from the structured fields in `values`.

    The values are not redacted, so pass only numbers, IDs and strings defined by Abreast.
    """
    return {"fields": values}


def configure_logging(
    format: str = "text", level: str = "warning", *, verbatim: bool = False
) -> None:
    """Send logs and warnings to stderr, with redaction unless `verbatim` is set."""
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(as_json=format == "json", verbatim=verbatim))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("abreast").setLevel(level.upper())
    logging.raiseExceptions = False  # The default handling prints a failed log call's arguments.
    warnings.showwarning = _log_warning


def _log_warning(
    message: Any, category: type, filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    logger = logging.getLogger(f"warnings.{category.__name__}")
    logger.handle(
        logging.LogRecord(logger.name, logging.WARNING, filename, lineno, message, (), None)
    )


class _RedactingFormatter(logging.Formatter):
    def __init__(self, *, as_json: bool, verbatim: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._verbatim = verbatim

    @override
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._verbatim or record.name.partition(".")[0] in _TRUSTED_LOGGERS:
            message, values = record.getMessage().strip(), getattr(record, "fields", {})
        else:
            message, values = f"{record.name} logged at {record.pathname}:{record.lineno}", {}
        trace = ""
        if record.exc_info and (error := record.exc_info[1]):
            lines = (
                traceback.format_exception(error)
                if self._verbatim
                else _format_redacted_traceback(error, set())
            )
            trace = "".join(lines).rstrip()
        if self._as_json:
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            line |= {"message": message, **values, **({"error": trace} if trace else {})}
            return json.dumps(line, default=str)
        pairs = "".join(f" {name}={value}" for name, value in values.items())
        return f"{time} {record.levelname} {message}{pairs}\n{trace}".rstrip()


def _format_redacted_traceback(error: BaseException, visited_ids: set[int]) -> Iterator[str]:
    """Yield the traceback of `error` and its nested errors, omitting untrusted messages."""
    visited_ids.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    grouped_errors = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for nested_error in (cause, *grouped_errors):
        if nested_error is not None and id(nested_error) not in visited_ids:
            yield from _format_redacted_traceback(nested_error, visited_ids)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    message_suffix = f": {error}" if isinstance(error, _TRUSTED_ERRORS) else ""
    yield f"{type(error).__module__}.{type(error).__qualname__}{message_suffix}\n".removeprefix(
        "builtins."
    )
