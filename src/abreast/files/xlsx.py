"""Reads a table from an xlsx workbook, with each cell as Excel displays it.

openpyxl reads the workbook's structure, strings and styles. The cells are parsed here, because its
streaming reader omits merged ranges, and returns a formula or its result but never both.
"""

import re
import warnings
from collections.abc import Iterator
from functools import cache, partial
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.files import formats, headers, number_formats
from abreast.files.headers import Header, Line, UnreadableCell
from abreast.files.table_model import ReadOptions, Table, validate_row_length

_FORMAT_NAME = "an xlsx workbook"
_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_SHEET_DATA, _ROW, _CELL, _VALUE, _FORMULA, _TEXT = (
    _NAMESPACE + tag for tag in ("sheetData", "row", "c", "v", "f", "t")
)
_MERGED_RANGE_PATTERN = re.compile(
    rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']"""
)
_MAX_MERGED_RANGE_LENGTH = 100
_RECALCULATION_PATTERN = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_LOCALIZED_DATE_FORMAT_IDS = {14, 22, *range(27, 37), *range(50, 59)}
"""The built-in formats whose display depends on the viewer's regional settings."""


def read_xlsx_table(file: IO[bytes], options: ReadOptions) -> Table:
    """Open the worksheet `options.sheet`, or else the only visible one that contains a table."""
    with formats.translate_parser_errors(_FORMAT_NAME):
        workbook = _Workbook(file)
    if options.sheet is not None and options.sheet not in workbook.sheet_names:
        raise InvalidInputError(
            f"It has no sheet named {options.sheet}, only: {', '.join(workbook.sheet_names)}."
        )
    headers_by_sheet = {
        name: header
        for name in ([options.sheet] if options.sheet else workbook.visible_sheet_names)
        if (header := headers.find_header(partial(workbook.iter_rows, name), options, "row"))
    }
    if not headers_by_sheet:
        raise headers.create_empty_error(options)
    name = _select_sheet(headers_by_sheet)
    iter_rows = partial(workbook.iter_rows, name)
    return headers.build_table(headers_by_sheet[name], iter_rows, options, "row")


def _select_sheet(headers_by_sheet: dict[str, Header]) -> str:
    """Return the only sheet with a table. A legend is a table too, and can have expected names."""
    tables = {name: header for name, header in headers_by_sheet.items() if header.sample_rows}
    # Beside a table with recognized columns, a single unrecognized column holds notes.
    if any(header.match_count >= min(2, header.name_count) for header in tables.values()):
        tables = {
            name: header
            for name, header in tables.items()
            if header.match_count or header.name_count > 1
        }
    if len(tables) > 1:
        raise InvalidInputError(
            f"It has several sheets with tables. Set sheet (--sheet) to one: {', '.join(tables)}."
        )
    return next(iter(tables or headers_by_sheet))


class _Workbook:
    def __init__(self, file: IO[bytes]) -> None:
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.utils.datetime import MAC_EPOCH

        # openpyxl warns about styles and other features that it discards.
        warnings.filterwarnings("ignore", module="openpyxl")
        self._archive = formats.open_archive(file)
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        reader.read()
        self._worksheets = sheets = reader.wb.worksheets
        self._shared_strings: list[str] = reader.shared_strings
        self._paths = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
        self._uses_1904_epoch = reader.wb.epoch == MAC_EPOCH
        # XlsxWriter stores 0 as the result of each formula, and requests a recalculation.
        self._has_placeholder_results = bool(
            _RECALCULATION_PATTERN.search(self._archive.read(reader.parser.workbook_part_name))
        )
        self._get_format_code = cache(self._read_format_code)
        self._get_merged_ranges = cache(self._read_merged_ranges)
        self.sheet_names = [sheet.title for sheet in sheets]
        self.visible_sheet_names = [
            sheet.title for sheet in sheets if sheet.sheet_state == "visible"
        ]

    def iter_rows(self, sheet_name: str) -> Iterator[Line]:
        """Yield each non-empty row. A merged cell's value is repeated in each of its rows."""
        text_size = 0
        merged_values: dict[int, tuple[int, str]] = {}
        with formats.translate_parser_errors(_FORMAT_NAME):
            merged_ranges = self._get_merged_ranges(sheet_name)
            for row_number, values in self._iter_row_values(sheet_name):
                for index, (last_row_number, text) in merged_values.items():
                    if row_number <= last_row_number:
                        values[index] = text
                for index, text in values.items():
                    if last_row_number := merged_ranges.get((row_number, index), 0):
                        merged_values[index] = last_row_number, text
                validate_row_length(sum(map(len, values.values())), f"row {row_number}")
                # Each use of a shared string counts as text.
                text_size += len("".join(values.values()).encode(errors="replace"))
                formats.validate_unpacked_size(text_size)
                # One cell past the column limit is enough to reject the row.
                cells = [""] * (min(max(values), limits.TABLE_COLUMNS) + 1)
                for index, text in values.items():
                    cells[min(index, limits.TABLE_COLUMNS)] = text
                yield row_number, cells

    def _iter_row_values(self, sheet_name: str) -> Iterator[tuple[int, dict[int, str]]]:
        """Yield the number of each non-empty row, and its non-empty cells by column index."""
        from openpyxl.utils import column_index_from_string

        row_number, sheet_data = 0, Element(_SHEET_DATA)
        with self._archive.open(self._paths[sheet_name]) as source:
            # Expat limits entity expansion, and ElementTree loads no external entities.
            for event, element in iterparse(source, ("start", "end")):  # noqa: S314
                if element.tag == _SHEET_DATA:
                    sheet_data = element
                if event != "end" or element.tag != _ROW:
                    continue
                row_number = int(float(element.get("r", row_number + 1)))
                values, index = {}, -1
                for cell in element.iterfind(_CELL):
                    letters = cell.get("r", "").rstrip("0123456789")
                    index = column_index_from_string(letters) - 1 if letters else index + 1
                    if (text := self._format_cell(cell, row_number, index)).strip():
                        values[index] = text
                sheet_data.clear()
                if values:
                    yield row_number, values

    def _format_cell(self, cell: Element, row_number: int, index: int) -> str:
        cell_type, value = cell.get("t", "n"), cell.findtext(_VALUE)
        if cell.find(_FORMULA) is not None and (
            value is None
            or (not value and cell_type != "str")
            or (value == "0" and cell_type == "n" and self._has_placeholder_results)
        ):
            return _create_unreadable_cell(
                row_number,
                index,
                "has a formula without a saved result. Recalculate and save the file in Excel.",
            )
        if cell_type == "inlineStr":
            runs = [*cell.iterfind(f"*/{_TEXT}"), *cell.iterfind(f"*/{_NAMESPACE}r/{_TEXT}")]
            return _normalize_line_breaks("".join(run.text or "" for run in runs))
        if not value:
            return ""
        match cell_type:
            case "s":
                return _normalize_line_breaks(self._shared_strings[int(value)])
            case "b":
                return "TRUE" if value in ("1", "true") else "FALSE"
            case "e":
                return _create_unreadable_cell(row_number, index, f"has the error {value}.")
            case "n":
                code = self._get_format_code(int(cell.get("s") or 0))
                return number_formats.format_number(value, code, self._uses_1904_epoch)
        return _normalize_line_breaks(value)

    def _read_format_code(self, style_id: int) -> str:
        from openpyxl.cell.read_only import ReadOnlyCell

        cell = ReadOnlyCell(self._worksheets[0], 1, 1, None, style_id=style_id)
        if cell.style_array.numFmtId in _LOCALIZED_DATE_FORMAT_IDS:
            return number_formats.SYSTEM_DATE_CODE
        return cell.number_format or "General"

    def _read_merged_ranges(self, sheet_name: str) -> dict[tuple[int, int], int]:
        """Map the row number and column index of each merged range's first cell to its last row.

        The ranges follow the cells, and a byte search is much faster than a second XML pass.
        """
        from openpyxl.utils import column_index_from_string

        merged_ranges, overlap = {}, b""
        with self._archive.open(self._paths[sheet_name]) as source:
            while chunk := source.read(limits.MEGABYTE):
                data, overlap = overlap + chunk, chunk[-_MAX_MERGED_RANGE_LENGTH:]
                matches = _MERGED_RANGE_PATTERN.findall(data) if b"mergeCell" in data else []
                for letters, first_row, last_row in matches:
                    index = column_index_from_string(letters.decode()) - 1
                    merged_ranges[int(first_row), index] = int(last_row)
                if len(merged_ranges) > limits.LIBRARY_FILE_ROWS:
                    raise TooLargeError(
                        f"A sheet may have {limits.LIBRARY_FILE_ROWS:,} merged ranges."
                    )
        return merged_ranges


def _create_unreadable_cell(row_number: int, index: int, reason: str) -> UnreadableCell:
    from openpyxl.utils import get_column_letter

    return UnreadableCell(f"Cell {get_column_letter(index + 1)}{row_number} {reason}")


def _normalize_line_breaks(text: str) -> str:
    """Convert line breaks to `\\n`. `_x000D_` is Excel's escape for a carriage return."""
    return text.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
