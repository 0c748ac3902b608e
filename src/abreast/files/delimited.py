"""Reads CSV, TSV and plain text tables, detecting the separator."""

import csv
from collections.abc import Iterator
from functools import partial
from typing import IO, TextIO

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.core.text import sanitize_text
from abreast.files import headers
from abreast.files.formats import open_text
from abreast.files.headers import Header, Line
from abreast.files.table_model import (
    CODE_FENCE_PATTERN,
    SINGLE_COLUMN_NAME,
    ReadOptions,
    Table,
    TableRow,
    validate_row_length,
)

_SEPARATORS = ",;\t|"

csv.field_size_limit(limits.TABLE_ROW_CHARACTERS)


def read_csv_table(file: IO[bytes], options: ReadOptions) -> Table:
    return _build_table(file, options, *_detect_separator(file, options, ","))


def read_tsv_table(file: IO[bytes], options: ReadOptions) -> Table:
    return _build_table(file, options, *_detect_separator(file, options, "\t"))


def read_text_table(file: IO[bytes], options: ReadOptions) -> Table:
    """Open a `.txt` file as a delimited table if it is one, and otherwise as one row per line."""
    header, separator = _detect_separator(file, options, "\t")
    width = len(header.cells or header.sample_rows[0])
    is_rectangular = all(len(row) == width for row in header.sample_rows)
    has_names = bool(header.cells and header.sample_rows) and not header.resembles_data()
    if (
        options.header_row
        or header.match_count >= min(2, width)
        or (width > 1 and is_rectangular and (separator == "\t" or has_names))
    ):
        return _build_table(file, options, header, separator)
    return Table([SINGLE_COLUMN_NAME], partial(_iter_text_rows, file))


def _iter_text_rows(file: IO[bytes]) -> Iterator[TableRow]:
    """Yield each non-empty line. Paragraphs of several lines are ambiguous, and are rejected."""
    previous_line_number, has_blank_lines, has_adjacent_lines = 0, False, False
    with open_text(file) as text_file:
        lines = iter(partial(text_file.readline, limits.TABLE_ROW_CHARACTERS + 1), "")
        for line_number, line in enumerate(lines, 1):
            location = f"line {line_number}"
            validate_row_length(len(line), location)
            if not (text := line.strip()):
                continue
            if previous_line_number:
                has_blank_lines |= line_number > previous_line_number + 1
                has_adjacent_lines |= line_number == previous_line_number + 1
            if has_blank_lines and has_adjacent_lines:
                raise InvalidInputError(
                    f"On {location}: Blank lines separate groups of lines, so a row may be a line "
                    "or a group. Remove the blank lines, or use CSV or JSON for multi-line texts."
                )
            previous_line_number = line_number
            yield TableRow(location, {SINGLE_COLUMN_NAME: sanitize_text(text)})


def _build_table(file: IO[bytes], options: ReadOptions, header: Header, separator: str) -> Table:
    iter_lines = partial(_iter_records, file, separator, strict=True)
    return headers.build_table(header, iter_lines, options, "line")


def _detect_separator(
    file: IO[bytes], options: ReadOptions, default_separator: str
) -> tuple[Header, str]:
    """Return the best header that any separator produces, and that separator."""
    candidates = []
    last_error: InvalidInputError | TooLargeError | None = None
    for separator in dict.fromkeys(default_separator + _SEPARATORS):
        try:
            iter_lines = partial(_iter_records, file, separator, strict=False)
            if header := headers.find_header(iter_lines, options, "line"):
                candidates.append((header, separator))
        except (InvalidInputError, TooLargeError) as error:
            last_error = error
    if not candidates:
        raise last_error or headers.create_empty_error(options)
    return max(candidates, key=lambda candidate: _rank_header(candidate[0]))


def _rank_header(header: Header) -> tuple[int, bool, int]:
    """Prefer expected names, then rows of equal width, then more columns."""
    widths = {len(cells) for cells in (header.cells, *header.sample_rows) if cells}
    return header.match_count, len(widths) == 1 and header.name_count > 1, header.name_count


def _iter_records(file: IO[bytes], separator: str, *, strict: bool) -> Iterator[Line]:
    """Yield each record's line number and cells, skipping blanks, `sep=` hints and code fences."""
    line_number, record_length = 1, 0

    def iter_bounded_lines(text_file: TextIO) -> Iterator[str]:
        nonlocal record_length
        while line := text_file.readline(limits.TABLE_ROW_CHARACTERS + 1):
            record_length += len(line)
            validate_row_length(record_length, f"line {line_number}")
            yield line

    with open_text(file) as text_file:
        reader = csv.reader(
            iter_bounded_lines(text_file), delimiter=separator, skipinitialspace=True, strict=strict
        )
        try:
            for cells in map(headers.truncate_cells, reader):
                is_separator_hint = line_number == 1 and separator.join(cells).lower().startswith(
                    "sep="
                )
                is_code_fence = len(cells) == 1 and CODE_FENCE_PATTERN.fullmatch(cells[0])
                if any(map(str.strip, cells)) and not (is_separator_hint or is_code_fence):
                    yield line_number, cells
                line_number, record_length = reader.line_num + 1, 0
        except csv.Error as error:
            raise InvalidInputError(
                f"The quotes from line {line_number} on are unbalanced ({error}). "
                'Put quotes around the whole cell, and write a quote inside it as "".'
            ) from error
