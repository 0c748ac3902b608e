"""Finds the JSON objects in a judge's reply, and repairs common mistakes in them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from abreast.core.errors import InvalidInputError
from abreast.core.model_output import iter_bracketed_spans, split_reasoning
from abreast.core.text import sanitize_json

_MAX_REPAIRED_LENGTH = 20_000
_MAX_OBJECTS = 50
# These LaTeX commands start like the JSON escapes for a tab, a line feed and a carriage return.
_LATEX_COMMANDS = (
    r"t(?:imes|ext[a-z]*|heta|anh?|au|frac|ilde|riangle|herefore|o(?= ?[\\\d]))"
    r"|n(?:eq|abla|otin|leq|geq|mid|eg|[eu](?= ?[\\\d=$]))|r(?:ight[a-z]*|ho|angle|floor|ceil|m)"
)
_QUOTATION_PATTERN = re.compile(
    r"(?:\A|(?<=\}))[^{}]*\b(?:says|said|claims|contains|includes|writes|wrote)[: `]+\{[^{}]*\}"
    r"(?![^{}]*\})"
)
_BACKSLASH_PATTERN = re.compile(
    rf"(\\(?:[\"\\/]|u[0-9a-fA-F]{{4}}|[bf](?![a-z])|(?!(?:{_LATEX_COMMANDS})(?![a-z]))[nrt]|'))|\\"
)


def find_reply_objects(reply: str) -> list[dict[str, Any]]:
    """Return the JSON objects of `reply` that follow its reasoning and are not quotations."""
    return [*_iter_objects(_QUOTATION_PATTERN.sub("", split_reasoning(reply)[1]))]


def is_copied(value: dict[str, Any], texts: Sequence[str]) -> bool:
    """Return whether the object `value` occurs in one of `texts`, in any formatting."""
    signature = _compute_signature(json.dumps(value, ensure_ascii=False))
    return any(
        "{" in text
        and (signature in _compute_signature(text) or value in _iter_objects(text, repair=False))
        for text in texts
    )


def _compute_signature(text: str) -> str:
    return re.sub(r"[\s\"'\\,]+", "", text)


def _iter_objects(text: str, *, repair: bool = True) -> Iterator[dict[str, Any]]:
    for span in islice(iter_bracketed_spans(text, "{"), _MAX_OBJECTS):
        escaped = _BACKSLASH_PATTERN.sub(lambda match: match[1] or "\\\\", span)
        value = None
        with suppress(RecursionError, InvalidInputError):
            try:
                value = sanitize_json(json.loads(escaped, strict=False))
            except ValueError:
                if repair and len(span) <= _MAX_REPAIRED_LENGTH:
                    value = _repair_json(escaped)
        if isinstance(value, dict):
            yield value


def _repair_json(text: str) -> Any:
    import json_repair

    with suppress(ValueError):
        return sanitize_json(json_repair.loads(text))
    return None
