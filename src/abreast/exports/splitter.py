"""Splits a JSON object of any size into small batches, in a subprocess.

It reads the object from stdin, writes the items of each list to the file descriptor in its first
argument, and writes the batch offsets to stdout. The lists can then be read in any order, one batch
at a time.
"""

import marshal
import os
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import ijson

from abreast.core import limits
from abreast.core.errors import AbreastError, InvalidInputError, TooLargeError
from abreast.core.text import create_depth_error, sanitize_json, sanitize_text

_Events = Iterator[tuple[str, Any]]
_BATCH_BYTES = 256 * 1024
_MAX_TOP_LEVEL_KEYS = 1000
# Tool arguments may be nested `JSON_DEPTH` deep, and start three levels into their record.
_MAX_DEPTH = limits.JSON_DEPTH + 3


class _CountingReader:
    """Counts the bytes read since the last batch, to limit the memory that a record can use."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.byte_count = 0

    def read(self, size: int) -> bytes:
        if self.byte_count > limits.IMPORT_RECORD_BYTES:
            limit = limits.IMPORT_RECORD_BYTES // limits.MEGABYTE
            raise TooLargeError(f"One record of the file is larger than {limit} MB.")

        data = self._file.read(size)
        self.byte_count += len(data)
        return data


def _split_archive(source: _CountingReader, output_file: IO[bytes]) -> dict[str, Any]:
    """Write the batches of each top-level list to `output_file`, and return an index.

    `lists` maps each list's key to the (offset, size) pairs of its batches. `metadata` holds the
    other top-level values as truncated strings.
    """
    lists, metadata = {}, {}
    events = ijson.basic_parse(source, buf_size=_BATCH_BYTES)
    if next(events)[0] == "start_map":
        for event_index, (event, key) in enumerate(events):
            if event_index > _MAX_TOP_LEVEL_KEYS:
                raise InvalidInputError(
                    f"The file has more than {_MAX_TOP_LEVEL_KEYS} top-level keys."
                )
            if event == "map_key":
                value_event, value = next(events)
                if value_event == "start_array":
                    batches = map(marshal.dumps, _iter_batches(events, source))
                    lists[key] = [
                        (output_file.tell(), output_file.write(batch)) for batch in batches
                    ]
                else:
                    metadata[key] = str(_build_value(value_event, value, events))[:100]
    return {"lists": lists, "metadata": metadata}


def _iter_batches(events: _Events, source: _CountingReader) -> Iterator[list[Any]]:
    batch = []
    for event, value in iter(events.__next__, ("end_array", None)):
        batch.append(_build_value(event, value, events))
        if source.byte_count >= _BATCH_BYTES:
            yield batch
            batch, source.byte_count = [], 0
    yield batch


def _build_value(event: str, value: Any, events: _Events, depth: int = 0) -> Any:
    """Build the JSON value that starts with `event`, sanitised for storage in PostgreSQL."""
    if event == "string":
        return sanitize_text(value)
    if event not in ("start_map", "start_array"):
        return sanitize_json(float(value)) if isinstance(value, Decimal) else value
    if depth >= _MAX_DEPTH:
        raise create_depth_error()
    if event == "start_array":
        items = iter(events.__next__, ("end_array", None))
        return [
            _build_value(item_event, item_value, events, depth + 1)
            for item_event, item_value in items
        ]
    keys = iter(events.__next__, ("end_map", None))
    return {sanitize_text(key): _build_value(*next(events), events, depth + 1) for _, key in keys}


def _run_splitter() -> dict[str, Any]:
    """Split stdin and return the index, or a dictionary with `error` or `errno` on failure."""
    # Lower the CPU priority, so that parsing does not delay streaming answers.
    os.nice(10)
    try:
        with os.fdopen(int(sys.argv[1]), "wb") as output_file:
            return _split_archive(_CountingReader(sys.stdin.buffer), output_file)
    except AbreastError as error:
        return {"error": str(error)}
    except OSError as error:
        return {"errno": error.errno}
    # ijson raises `SystemError` for an integer of more than 4,300 digits.
    except SystemError:
        return {"error": "The file is not valid JSON (a number is too long)."}
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        cause = str(error).partition("\n")[0][:80]
        return {"error": f"The file is not valid JSON, or is cut short ({cause})."}


if __name__ == "__main__":
    marshal.dump(_run_splitter(), sys.stdout.buffer)
