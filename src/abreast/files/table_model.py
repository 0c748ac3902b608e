"""Defines the table that the reader of every format returns, and the limits that they share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError

SINGLE_COLUMN_NAME = "prompt"
"""The column name of a list of texts that has no header."""
CODE_FENCE_PATTERN = re.compile(r"```\w*\s*")
"""Matches the Markdown code fence around a table that was copied from a chat answer."""
_MAX_EXPECTED_NAME_LENGTH = 1000


@dataclass(frozen=True)
class TableRow:
    location: str
    """The row's position in the file, such as `line 7`."""
    cells: dict[str, JsonValue]
    """JSON and Parquet files keep their value types. The other formats produce only strings."""
    error: str | None = None
    """The reason that the row's cells could not be parsed, if any."""


@dataclass(frozen=True)
class Table:
    columns: list[str]
    iter_rows: Callable[[], Iterator[TableRow]]
    """Yields the non-empty rows. Each call reads the file again, so calls must not interleave."""

    @cached_property
    def _columns_by_key(self) -> dict[str, list[str]]:
        columns_by_key: dict[str, list[str]] = {}
        for column in self.columns:
            columns_by_key.setdefault(normalize_column_name(column), []).append(column)
        return columns_by_key

    def find_column(self, *names: str) -> str | None:
        """Return the column that matches the earliest of `names`, ignoring case and spacing.

        Return None if none matches, and raise `InvalidInputError` if a name is ambiguous.
        """
        for name in names:
            matches = self._columns_by_key.get(normalize_column_name(name), [])
            if matches[1:]:
                raise InvalidInputError(f"Several columns are named {name}. Rename all but one.")
            if matches:
                return matches[0]
        return None


@dataclass(frozen=True)
class ReadOptions:
    """The caller's hints for locating the table in a file. See `tables.read_table`."""

    expected_columns: Collection[str]
    sheet: str | None
    header_row: int | None

    @cached_property
    def _expected_keys(self) -> set[str]:
        return set(map(normalize_column_name, self.expected_columns))

    def count_matches(self, names: Iterable[str]) -> int:
        """Return the number of expected column names among `names`."""
        short_names = (name for name in names if len(name) <= _MAX_EXPECTED_NAME_LENGTH)
        return len(self._expected_keys.intersection(map(normalize_column_name, short_names)))


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]+", "", name).casefold()


def validate_column_count(column_count: int, location: str | None = None) -> None:
    if column_count > limits.TABLE_COLUMNS:
        prefix = f"On {location}: " if location else ""
        raise TooLargeError(f"{prefix}It has more than {limits.TABLE_COLUMNS:,} columns.")


def validate_row_length(length: int, location: str) -> None:
    if length > limits.TABLE_ROW_CHARACTERS:
        raise TooLargeError(
            f"On {location}: A row may hold {limits.TABLE_ROW_CHARACTERS // limits.MEGABYTE} MB."
        )
