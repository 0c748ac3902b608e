"""Opens the table of a prompt set, and reads its rows with the JSON in their cells decoded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from abreast.cases import column_names, layouts, message_formats
from abreast.cases.expected import is_span
from abreast.cases.fields import to_list
from abreast.cases.models import Cells, Layout, SetOptions
from abreast.cases.prompt_detection import find_prompt_fields
from abreast.cases.table_sample import TableSample, decode_cell
from abreast.core.errors import InvalidInputError
from abreast.files import tables
from abreast.files.table_model import Table, TableRow, normalize_column_name, validate_column_count

_MAX_NESTING = 3
_QUESTION_KEYS = frozenset(map(normalize_column_name, [*column_names.PROMPT, "messages"]))


@dataclass(frozen=True)
class SetTable:
    layout: Layout
    _sample: TableSample

    def iter_rows(self) -> Iterator[TableRow]:
        """Yield the rows. A cell with a role is decoded if it holds a list or object as text."""
        layout, is_text = self.layout, self._sample.is_text
        structured_fields = [
            *layout.checks,
            *layout.files,
            layout.tools,
            layout.history,
            layout.expected_calls,
        ]
        structured_fields += layout.choices if len(layout.choices) == 1 else []
        columns = {
            path.column
            for field, path in layout.role_paths.items()
            if path.steps or (field in structured_fields and not field.startswith("__"))
        }
        list_columns = [*layout.tags, *filter(self._holds_only_lists, layout.context)]
        expected_columns = [field for field in layout.expected if field in layout.columns]
        list_columns += filter(self._holds_only_lists, expected_columns)
        for row in self._sample.table.iter_rows():
            cells = row.cells
            for column in columns & cells.keys():
                cells[column] = decode_cell(cells[column])
            for column in layout.prompts:
                if isinstance(text := cells.get(column), str) and text[:1] in "[{ ":
                    value = decode_cell(text)
                    if message_formats.holds_messages(value) or (is_text and _is_text_list(value)):
                        cells[column] = value
                        _decode_turn_answers(cells, expected_columns, value)
            for column in list_columns:
                if column in cells and isinstance(value := decode_cell(cells[column]), list | dict):
                    cells[column] = value
            yield row

    def _holds_only_lists(self, field: str) -> bool:
        """Return whether every cell of `field` is a list of texts, of spans or of messages."""
        if field not in self.layout.columns or field in (*self.layout.prompts, self.layout.logged):
            return False
        if self.layout.is_expected_json and field in self.layout.expected:
            return False
        return self._sample.is_text and all(
            _is_text_list(value)
            or all(is_span(item) or message_formats.is_message(item) for item in to_list(value))
            for value in self._sample.iter_values(field)
        )


def open_set_table(file: IO[bytes], file_name: str, options: SetOptions) -> SetTable:
    """Open the table in `file`, whose format `file_name` indicates, and detect its layout."""
    named_columns = [
        name for option, names in options if option.endswith("_column") for name in to_list(names)
    ]
    header_names = [*column_names.HEADER, *named_columns]
    table = tables.read_table(file, file_name, header_names, options.sheet, options.header_row)
    [(column, count)] = Counter(table.columns).most_common(1)
    if count > 1:
        raise InvalidInputError(f"Several columns are named {column}. Rename all but one.")
    sample = TableSample(table)
    for _ in range(_MAX_NESTING):
        if not (group_column := _find_group_column(sample, options)):
            break
        sample = TableSample(_unnest_table(sample.table, group_column))
    return SetTable(layouts.detect_layout(sample, options), sample)


def _is_text_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def _decode_turn_answers(cells: Cells, expected_columns: list[str], turns: Any) -> None:
    """Decode an expected cell that lists an answer for each of several `turns`."""
    if _is_text_list(turns) and len(turns) > 1:
        for column in cells.keys() & expected_columns:
            if isinstance(value := decode_cell(cells[column]), list) and len(value) == len(turns):
                cells[column] = value


def _find_group_column(sample: TableSample, options: SetOptions) -> str | None:
    """Return the column that lists several questions in each row, as SQuAD's `qas` does."""

    def holds_questions(value: Any, depth: int = 1) -> bool:
        if not (isinstance(value, list) and value and isinstance(item := value[0], dict)):
            return False
        if message_formats.is_message(item):
            return False
        return not _QUESTION_KEYS.isdisjoint(map(normalize_column_name, item)) or (
            depth < _MAX_NESTING
            and any(holds_questions(child, depth + 1) for child in item.values())
        )

    columns = [
        name
        for cells in islice(sample.rows, 1)
        for name, cell in cells.items()
        if holds_questions(cell)
    ]
    has_named_prompt = any(
        sample.get_path(name).column in sample.table.columns for name in options.prompt_column
    )
    if len(columns) != 1 or has_named_prompt or sample.find_field(column_names.PROMPT, [None]):
        return None
    return None if find_prompt_fields(sample) else columns[0]


def _unnest_table(table: Table, column: str) -> Table:
    """Return a table with a row for each object in `column`, which inherits the other cells."""

    def iter_rows() -> Iterator[TableRow]:
        for row in table.iter_rows():
            if row.error:
                yield row
            for number, item in enumerate(to_list(row.cells.pop(column, None)), 1):
                location = f"{row.location}, item {number} of {column}"
                if isinstance(item, dict):
                    cells = {key.strip(): value for key, value in item.items()}
                    yield TableRow(location, row.cells | cells)
                else:
                    yield TableRow(location, {}, "It is not a JSON object.")

    columns: dict[str, None] = {}
    for row in iter_rows():
        columns |= dict.fromkeys(row.cells)
        validate_column_count(len(columns))
    return Table(list(columns), iter_rows)
