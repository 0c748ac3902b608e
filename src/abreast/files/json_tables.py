"""Reads tables from JSON Lines, from JSON arrays, and from an array inside a JSON object."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from pydantic import JsonValue

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_json, sanitize_text
from abreast.files.formats import open_text
from abreast.files.json_stream import JsonStream, validate_record_size
from abreast.files.table_model import (
    CODE_FENCE_PATTERN,
    SINGLE_COLUMN_NAME,
    ReadOptions,
    Table,
    TableRow,
    normalize_column_name,
    validate_column_count,
)

_CHAT_ROLES = ("system", "developer", "user", "assistant")
_PEEK_LENGTH = 1000
_OBJECT_START_PATTERN = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:')
_MULTILINE_START_PATTERN = re.compile(r"\[|\{ *\n")
_MAX_CACHED_KEYS = 10 * limits.TABLE_COLUMNS


@dataclass(frozen=True)
class _InvalidRecord:
    reason: str


type _Records = Iterator[tuple[str, Any]]
"""The location and the parsed value of each row."""


def starts_with_json_object(file: IO[bytes]) -> bool:
    return _OBJECT_START_PATTERN.match(_read_leading_text(file)) is not None


def read_jsonl_table(file: IO[bytes], options: ReadOptions) -> Table:
    """Open a JSON Lines table, in which a malformed line invalidates only its own row."""
    if _MULTILINE_START_PATTERN.match(_read_leading_text(file)):
        return read_json_table(file, options)
    return _build_table(partial(_iter_line_records, file))


def read_json_table(file: IO[bytes], options: ReadOptions) -> Table:
    """Open an array of rows, a sequence of rows, or an object that has an array of rows."""
    if (key := _find_rows_key(file, options)) is not None:
        return _build_table(partial(_iter_nested_records, file, key))
    return _build_table(partial(_iter_top_level_records, file))


def _read_leading_text(file: IO[bytes]) -> str:
    with open_text(file) as text_file:
        return JsonStream(text_file).peek_text(_PEEK_LENGTH)


def _iter_line_records(file: IO[bytes]) -> _Records:
    with open_text(file) as text_file:
        lines = iter(partial(text_file.readline, limits.TABLE_ROW_CHARACTERS + 1), "")
        for line_number, line in enumerate(lines, 1):
            location = f"line {line_number}"
            validate_record_size(line, location)
            if line.isspace() or CODE_FENCE_PATTERN.fullmatch(line):
                continue
            try:
                record = json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "too large")
                record = _InvalidRecord(f"It is not valid JSON ({reason}).")
            yield location, record


def _iter_top_level_records(file: IO[bytes]) -> _Records:
    with open_text(file) as text_file:
        stream = JsonStream(text_file)
        while character := stream.peek_text():
            location = f"line {stream.line_number}"
            if character != "[":
                yield location, stream.read_value()
                continue
            # An array of chat messages is one row, and any other array is a list of rows.
            messages: list[Any] = []
            for index, (element_location, value) in enumerate(_iter_array_records(stream)):
                if messages or (index == 0 and _is_chat_message(value)):
                    messages.append(value)
                    if len(messages) > limits.JSON_VALUES:
                        raise InvalidInputError(f"On {location}: It has too many messages.")
                else:
                    yield element_location, value
            if messages:
                yield location, messages


def _iter_nested_records(file: IO[bytes], rows_key: str) -> _Records:
    with open_text(file) as text_file:
        stream = JsonStream(text_file)
        for key in stream.iter_keys():
            if key == rows_key and stream.peek_text() == "[":
                yield from _iter_array_records(stream)
            else:
                _summarize_value(stream)


def _iter_array_records(stream: JsonStream) -> _Records:
    for element_number, _ in enumerate(stream.iter_elements(), 1):
        yield f"line {stream.line_number}, element {element_number}", stream.read_value()


def _summarize_value(stream: JsonStream) -> Any:
    """Read the next value. Of an array, keep only the first element."""
    if stream.peek_text() != "[":
        return stream.read_value()
    first_elements: list[Any] = []
    for _, element in _iter_array_records(stream):
        first_elements = first_elements or [element]
    return first_elements


def _is_chat_message(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and value.get("role") in _CHAT_ROLES


def _find_rows_key(file: IO[bytes], options: ReadOptions) -> str | None:
    """Return the key of the array of rows, or None unless `file` is one object that has one."""
    with open_text(file) as text_file:
        stream = JsonStream(text_file)
        if stream.peek_text() != "{":
            return None
        members = {}
        for key in stream.iter_keys():
            members[key] = _summarize_value(stream)
            validate_column_count(len(members))
        if stream.peek_text():
            return None
    array_keys = [key for key, value in members.items() if isinstance(value, list) and value]
    if options.sheet in array_keys:
        return options.sheet
    if len(members) > 1 and all(isinstance(value, dict) for value in members.values()):
        raise InvalidInputError(
            "It is an object of objects. Save it as an array with one object for each row "
            "(in pandas, with orient='records')."
        )
    # If the object has more of the expected names than an array's elements, it is itself a row.
    match_count = options.count_matches(members.keys() - array_keys)
    rows_keys = [
        key
        for key in array_keys
        if isinstance(first_element := members[key][0], dict)
        and not _is_chat_message(first_element)
        and options.count_matches(first_element) >= match_count
    ]
    if not match_count and any(_is_chat_message(members[key][0]) for key in array_keys):
        return None
    if len(rows_keys) > 1 or (rows_keys and options.sheet):
        names = sanitize_text(", ".join(rows_keys))
        raise InvalidInputError(f"Set sheet (--sheet) to the array that holds the rows: {names}.")
    return next(iter(rows_keys), None)


class _RowParser:
    """Converts records to rows, and collects their column names.

    Keys that differ only in case or spacing are one column, named by the first spelling.
    """

    def __init__(self) -> None:
        self.columns_by_normalized_key: dict[str, str] = {}
        self._columns_by_key: dict[str, str] = {}

    def parse_row(self, location: str, record: Any, *, sanitize: bool) -> TableRow:
        match record:
            case _InvalidRecord(reason):
                return TableRow(location, {}, reason)
            case str():
                record = {SINGLE_COLUMN_NAME: record}
            case [first_element, *_] if _is_chat_message(first_element):
                record = {"messages": record}
        if not isinstance(record, dict):
            return TableRow(location, {}, "It is not a JSON object.")
        cells: dict[str, JsonValue] = {}
        for key, value in record.items():
            column = self._columns_by_key.get(key) or self._add_column(key)
            if column in cells:
                return TableRow(location, {}, f"It has several keys named {column}.")
            try:
                cells[column] = sanitize_json(value) if sanitize else value
            except InvalidInputError as error:
                return TableRow(location, {}, str(error))
        return TableRow(location, cells)

    def _add_column(self, key: str) -> str:
        column = self.columns_by_normalized_key.setdefault(
            normalize_column_name(key), sanitize_text(key).strip()
        )
        validate_column_count(len(self.columns_by_normalized_key))
        if len(self._columns_by_key) < _MAX_CACHED_KEYS:
            self._columns_by_key[key] = column
        return column


def _build_table(iter_records: Callable[[], _Records]) -> Table:
    """Scan all records once to collect the column names, and return the table."""
    parser, first_error = _RowParser(), None
    for location, record in iter_records():
        row = parser.parse_row(location, record, sanitize=False)
        first_error = first_error or (row.error and f"On {location}: {row.error}")
    if not parser.columns_by_normalized_key:
        raise InvalidInputError(
            f"It needs one JSON object for each row. {first_error or 'It is empty.'}"
        )
    return Table(
        list(parser.columns_by_normalized_key.values()),
        lambda: (parser.parse_row(*record, sanitize=True) for record in iter_records()),
    )
