"""Finds the header in a grid of text cells, and builds the table below it."""

import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_text
from abreast.files.table_model import (
    SINGLE_COLUMN_NAME,
    ReadOptions,
    Table,
    TableRow,
    validate_column_count,
)

type Line = tuple[int, list[str]]
"""The number and the cells of a non-empty line or worksheet row."""
type Unit = Literal["line", "row"]
"""`line` for a text file, and `row` for a worksheet."""
type LineReader = Callable[[], Iterator[Line]]

_SAMPLE_LINE_COUNT = 50
_SAMPLE_CELL_LENGTH = 2000
# A number or an arithmetic expression, a sentence, or a JSON value.
_DATA_PATTERN = re.compile(r"[\W\d]*\d\W*|.*\s.*[.?!]|.*[。？！؟]|[\[{].*[\]}]", re.DOTALL)


class UnreadableCell(str):
    """A cell that has no usable value. Its text is the reason."""


@dataclass(frozen=True)
class Header:
    line_number: int
    """It is 0, and `cells` is empty, if the table has no header."""
    cells: list[str]
    match_count: int
    """The number of its cells that match an expected column name."""
    sample_rows: list[list[str]]
    """The first rows below it, with truncated cells."""

    @property
    def name_count(self) -> int:
        return count_nonempty_cells(self.cells or self.sample_rows[0])

    def resembles_data(self) -> bool:
        """Return whether a cell looks like a value of its column, and none like a column name."""
        return not self.match_count and any(
            _resembles_value(
                cell,
                [row[index] for row in self.sample_rows if index < len(row)],
            )
            for index, cell in enumerate(self.cells)
        )


def _resembles_value(text: str, values: list[str]) -> bool:
    words = text.split()
    return bool(text) and (
        text in values
        or len(words) > 5
        or (len(words) > 2 and any(value.startswith(words[0] + " ") for value in values))
        or _DATA_PATTERN.fullmatch(text[-200:]) is not None
    )


def count_nonempty_cells(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def truncate_cells(cells: list[str]) -> list[str]:
    """Drop the cells past the column limit, except for the first one that is not blank.

    Spreadsheets pad rows with empty cells, which do not count as columns.
    """
    if len(cells) <= limits.TABLE_COLUMNS:
        return cells
    excess_cells = filter(str.strip, filter(None, islice(cells, limits.TABLE_COLUMNS, None)))
    return [*cells[: limits.TABLE_COLUMNS], *islice(excess_cells, 1)]


def find_header(iter_lines: LineReader, options: ReadOptions, unit: Unit) -> Header | None:
    """Return the header at `options.header_row`, or else the most likely one.

    Return None if there are no lines, or `options.header_row` is an empty line.
    """
    lines = (line for line in iter_lines() if line[0] >= (options.header_row or 0))
    sample = [
        (line_number, [cell.strip()[:_SAMPLE_CELL_LENGTH] for cell in cells])
        for line_number, cells in islice(lines, _SAMPLE_LINE_COUNT)
    ]
    if not sample:
        return None
    rows = [cells for _, cells in sample]
    if options.header_row == 0:
        return Header(0, [], 0, rows)
    candidates = [
        Header(line_number, cells, options.count_matches(cells), rows[index + 1 :])
        for index, (line_number, cells) in enumerate(sample)
    ]
    if options.header_row:
        return candidates[0] if candidates[0].line_number == options.header_row else None
    return _select_header(candidates, unit)


def _select_header(candidates: list[Header], unit: Unit) -> Header:
    """Skip titles and notes, which are narrower than the table or match fewer expected names."""
    median_width = statistics.median_high(candidate.name_count for candidate in candidates)
    first_full = next(candidate for candidate in candidates if candidate.name_count >= median_width)
    # A single column is as wide as its title, but a blank line separates them.
    if median_width == 1 and len(candidates) > 1:
        title, header = candidates[:2]
        if header.match_count and header.line_number > title.line_number + 1:
            return header

    def is_eligible(candidate: Header) -> bool:
        if candidate.match_count > 1 or candidate is first_full:
            return True
        # Below the first full-width line, a single expected name is probably a data value.
        if candidate.line_number > first_full.line_number:
            return False
        # A title can be an expected name. A spreadsheet pads it to the width of the table.
        is_padded = unit == "row" or len(candidate.cells) >= len(first_full.cells)
        is_title = candidate.name_count == 1 and (is_padded or first_full.match_count > 0)
        return not is_title or first_full.resembles_data()

    header = max(
        filter(is_eligible, candidates),
        key=lambda candidate: (candidate.match_count, candidate is first_full),
    )
    # A header with unnamed columns, such as an index, is narrower than its rows too.
    if header.resembles_data() and (index := candidates.index(header)):
        previous = candidates[index - 1]
        if previous.name_count > 1 and not previous.resembles_data():
            return previous
    return header


def build_table(header: Header, iter_lines: LineReader, options: ReadOptions, unit: Unit) -> Table:
    """Build the table below `header`. Raises `InvalidInputError` if `header` may be a data row."""
    validate_column_count(len(header.cells))
    if options.header_row is None and header.resembles_data():
        text = " | ".join(filter(str.strip, header.cells))[:80]
        raise InvalidInputError(
            f"Its {unit} {header.line_number} ({sanitize_text(text)}) looks like data, not like "
            "column names. Add a header, or set header_row (--header-row) to 0 if there is none, "
            f"and to {header.line_number} if this is the header."
        )
    header_cells = header.cells and next(  # `header.cells` are truncated.
        cells for line_number, cells in iter_lines() if line_number == header.line_number
    )
    columns = _name_columns(header, header_cells, unit)

    def iter_rows() -> Iterator[TableRow]:
        for line_number, cells in iter_lines():
            if line_number <= header.line_number:
                continue
            location = f"{unit} {line_number}"
            validate_column_count(len(cells), location)
            if cells == header_cells:
                yield TableRow(location, {}, "It repeats the header.")
            elif unit == "line" and count_nonempty_cells(cells[len(columns) :]):
                error = "It has more cells than the header. Put quotes around text that contains"
                yield TableRow(location, {}, f"{error} the separator.")
            elif unit == "row" and (reason := _find_cell_error(cells[: len(columns)])):
                yield TableRow(location, {}, reason)
            else:
                yield TableRow(
                    location, dict(zip(columns, map(sanitize_text, cells), strict=False))
                )

    return Table(columns, iter_rows)


def _find_cell_error(cells: list[str]) -> str | None:
    return next((str(cell) for cell in cells if isinstance(cell, UnreadableCell)), None)


def _name_columns(header: Header, header_cells: list[str], unit: Unit) -> list[str]:
    """Return the column names. A column that has values but no name is `Column N`."""
    if reason := _find_cell_error(header_cells):
        raise InvalidInputError(f"On {unit} {header.line_number}: {reason}")
    width = max(
        index
        for cells in (header_cells, *header.sample_rows)
        for index, cell in enumerate(cells, 1)
        if cell.strip()
    )
    # In a text file, cells beyond the header's come from an unquoted separator.
    if header_cells and unit == "line":
        width = min(width, len(header_cells))
    if not header_cells and width == 1:
        return [SINGLE_COLUMN_NAME]
    names = [sanitize_text(cell).strip() for cell in header_cells] + [""] * width
    return [name or f"Column {index}" for index, name in enumerate(names[:width], 1)]


def create_empty_error(options: ReadOptions) -> InvalidInputError:
    if options.header_row:
        return InvalidInputError(f"header_row is {options.header_row}, but that row is empty.")
    return InvalidInputError("It is empty.")
