"""Parses a large JSON text one value at a time, and tracks its line numbers.

Unlike ijson, this reports line numbers, and accepts the `NaN` that Python and pandas write.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.core.text import exceeds_value_limit
from abreast.files.table_model import validate_row_length

_CHUNK_LENGTH = 64 * 1024
_MAX_TOKEN_LENGTH = 64
"""A number, keyword or escape sequence this close to the buffer's end may be incomplete."""
_WHITESPACE_PATTERN = re.compile(r"(?:[\s\ufeff]+|```\w*)*+")
"""It includes byte order marks and Markdown code fences."""
_DECODER = json.JSONDecoder()


def validate_record_size(text: str, location: str) -> None:
    """Raise `TooLargeError` if the JSON in `text` is too long or holds too many values."""
    validate_row_length(len(text), location)
    if exceeds_value_limit(text, limits.JSON_VALUES):
        raise TooLargeError(f"On {location}: It holds more than {limits.JSON_VALUES:,} values.")


class JsonStream:
    def __init__(self, text_file: TextIO) -> None:
        self._file = text_file
        self._buffer, self._position = "", 0
        self.line_number = 1

    def peek_text(self, length: int = 1) -> str:
        """Skip whitespace, and return the next `length` characters, or fewer at the end."""
        while True:
            match = _WHITESPACE_PATTERN.match(self._buffer, self._position)
            self._advance_to(match.end() if match else self._position)
            remaining_length = len(self._buffer) - self._position
            if remaining_length >= length + _MAX_TOKEN_LENGTH or not self._extend_buffer():
                return self._buffer[self._position : self._position + length]

    def read_value(self) -> Any:
        """Parse the next value, which must be within the limits of one row."""
        self.peek_text()
        location = f"line {self.line_number}"
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                is_near_end = error.pos > len(self._buffer) - _MAX_TOKEN_LENGTH
                if is_near_end or error.msg.startswith("Unterminated"):
                    validate_record_size(self._buffer[self._position :], location)
                    if self._extend_buffer():
                        continue
                self._advance_to(error.pos)
                raise self._create_error(error.msg) from None
            except ValueError, RecursionError:
                raise self._create_error("too large") from None
            validate_record_size(self._buffer[self._position : end], location)
            self._advance_to(end)
            return value

    def iter_elements(self) -> Iterator[None]:
        """Enter an array or object, and yield before each element, which the caller must read."""
        closing_bracket = "]" if self._read_delimiter("[{") == "[" else "}"
        while self.peek_text() != closing_bracket:
            yield
            if self._read_delimiter("," + closing_bracket) == closing_bracket:
                return
        self._read_delimiter(closing_bracket)

    def iter_keys(self) -> Iterator[str]:
        """Enter an object, and yield each key. The caller must read its value."""
        for _ in self.iter_elements():
            if self.peek_text() != '"':
                raise self._create_error("Expecting property name enclosed in double quotes")
            key = self.read_value()
            self._read_delimiter(":")
            yield key

    def _read_delimiter(self, delimiters: str) -> str:
        character = self.peek_text()
        if not character or character not in delimiters:
            raise self._create_error(f"Expecting {' or '.join(map(repr, delimiters))}")
        self._position += 1
        return character

    def _extend_buffer(self) -> bool:
        """Double the unread text, so that retries take linear time. Return False at EOF."""
        chunk = self._file.read(max(_CHUNK_LENGTH, len(self._buffer) - self._position))
        if chunk:
            self._buffer, self._position = self._buffer[self._position :] + chunk, 0
        return bool(chunk)

    def _advance_to(self, position: int) -> None:
        self.line_number += self._buffer.count("\n", self._position, position)
        self._position = position

    def _create_error(self, reason: str) -> InvalidInputError:
        return InvalidInputError(f"On line {self.line_number}: It is not valid JSON ({reason}).")
