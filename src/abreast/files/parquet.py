"""Reads a Parquet table in small batches, and converts its values to JSON values."""

import base64
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from typing import IO, Any

from pydantic import JsonValue
from pydantic_core import to_json

from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_json, sanitize_text
from abreast.files import formats
from abreast.files.table_model import (
    ReadOptions,
    Table,
    TableRow,
    validate_column_count,
    validate_row_length,
)

# A batch is decoded before its size can be checked.
_ROWS_PER_BATCH = 16
_FORMAT_NAME = "a Parquet file"


def read_parquet_table(file: IO[bytes], _options: ReadOptions) -> Table:
    from arro3.io import read_parquet

    with formats.translate_parser_errors(_FORMAT_NAME):
        columns = [sanitize_text(name).strip() for name in read_parquet(file).schema.names]
    validate_column_count(len(columns))
    if not columns:
        raise InvalidInputError("It is empty.")

    def iter_rows() -> Iterator[TableRow]:
        row_number = unpacked_size = 0
        with formats.translate_parser_errors(_FORMAT_NAME):
            for batch in read_parquet(file, batch_size=_ROWS_PER_BATCH):
                arrays = batch.columns
                float32_flags = ["Float32" in str(array.type) for array in arrays]
                for values in zip(*(array.to_pylist() for array in arrays), strict=True):
                    row_number += 1
                    cells = list(map(_convert_value, values, float32_flags, strict=True))
                    validate_row_length(row_size := len(to_json(cells)), f"row {row_number}")
                    formats.validate_unpacked_size(unpacked_size := unpacked_size + row_size)
                    yield TableRow(f"row {row_number}", dict(zip(columns, cells, strict=True)))

    return Table(columns, iter_rows)


def _convert_value(value: Any, has_float32: bool) -> JsonValue:
    match value:
        case float() if has_float32:
            return _convert_value(_shorten_float32(value), has_float32=False)
        case None | str() | int() | float():
            scalar: JsonValue = sanitize_json(value)
            return scalar
        # Hugging Face datasets store an image as `{"bytes": ..., "path": ...}`.
        case bytes(data) | {"bytes": bytes(data), "path": _}:
            return _convert_bytes(data)
        case dict() | [tuple(), *_]:  # A struct, or a map.
            return {
                sanitize_text(str(key)): _convert_value(member, has_float32)
                for key, member in dict(value).items()
            }
        case list():
            return [_convert_value(element, has_float32) for element in value]
        case date() | time():
            return value.isoformat()
    return str(value)


def _shorten_float32(value: float) -> float:
    """Return the shortest decimal that equals `value` in single precision: 0.1, not 0.100000001."""
    with suppress(OverflowError):
        for digit_count in range(1, 10):
            candidate = float(f"{value:.{digit_count}g}")
            if struct.unpack("<f", struct.pack("<f", candidate))[0] == value:
                return candidate
    return value


def _convert_bytes(data: bytes) -> str:
    """Return UTF-8 `data` as text, and a PDF or other binary `data` as a data URL."""
    import filetype

    if not data.startswith(b"%PDF"):
        with suppress(UnicodeDecodeError):
            return sanitize_text(data.decode())
    media_type = filetype.guess_mime(data) or "application/octet-stream"
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
