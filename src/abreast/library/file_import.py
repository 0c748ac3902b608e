"""Converts an uploaded file to context items: one for a document, or one for each table row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from pydantic import Field, JsonValue, ValidationError

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.core.schema import Input, Output, describe_errors
from abreast.files import documents, formats, tables
from abreast.files.parser_process import split_into_batches
from abreast.files.values import render_value
from abreast.library.models import MAX_TITLE_LENGTH, FaqItem, Label, NewItem, SkippedRow
from abreast.library.questions import is_question, prepend_question

SUFFIXES = tuple(
    suffix for suffix in dict.fromkeys(documents.SUFFIXES + tables.SUFFIXES) if suffix != ".gz"
)
"""The supported extensions. Each may be followed by `.gz`."""
ROWS_PER_BATCH = 200
_QUESTION_COLUMN_NAMES = ("question", "prompt", "query")
_ANSWER_COLUMN_NAMES = ("answer", "response", "reply")
_FAQ_SAMPLE_ROWS = 50
_DEFAULT_COLUMN_NAMES = {
    "title": ("title", "name", "subject", "heading", "question"),
    "content": ("content", "text", "body", *_ANSWER_COLUMN_NAMES, "prompt", "description"),
    "category": ("category",),
    "tags": ("tags", "tag", "keywords", "labels"),
}


class ImportOptions(Input):
    name: str = Field(min_length=1, max_length=1000)
    """The file's name. Its extension determines the format."""
    title_column: str | None = None
    """By default, a column with a common name. If empty, titles are the content's first words."""
    content_column: str | None = None
    category_column: str | None = None
    tags_column: str | None = None
    sheet: str | None = None
    """The xlsx worksheet, or the key of the JSON array, that holds the rows."""
    header_row: int | None = Field(default=None, ge=0)
    """The header's line or row number, or 0 if there is none. By default, it is detected."""
    category: Label | None = None
    """The category of items that have none of their own."""
    tag: list[Label] = []
    """Tags to add to every item."""
    shared: bool = False


class ColumnMap(Output):
    """The table column that each item field is read from."""

    title: str | None
    content: str | None
    category: str | None
    tags: str | None


class ImportPreview(Output):
    columns: list[str]
    mapping: ColumnMap | None
    """The column that each field would be read from. It is null for a document."""
    unused_columns: list[str]
    """The columns that no item field would be read from."""
    items: list[NewItem]
    """The first three items, with truncated content. It is empty if no content column is mapped."""


@dataclass(frozen=True)
class _ImportFile:
    """An opened import file. For a document, `columns` is empty and `mapping` is None."""

    iter_entries: Callable[[], Iterator[NewItem | SkippedRow]]
    columns: list[str]
    mapping: ColumnMap | None
    unused_columns: list[str]


def preview_file(file: IO[bytes], _write_batch: object, options: ImportOptions) -> ImportPreview:
    """Return the columns and the first items of `file`."""
    import_file = _open_file(file, options)
    is_mapped = import_file.mapping is None or import_file.mapping.content
    first_entries = islice(import_file.iter_entries(), 20) if is_mapped else ()
    truncated_items = [
        entry.model_copy(update={"content": entry.content[:300]})
        for entry in first_entries
        if isinstance(entry, NewItem)
    ]
    return ImportPreview(
        columns=import_file.columns,
        mapping=import_file.mapping,
        unused_columns=import_file.unused_columns,
        items=truncated_items[:3],
    )


def parse_file(
    file: IO[bytes],
    write_batch: Callable[[list[NewItem | SkippedRow]], None],
    options: ImportOptions,
) -> tuple[int, list[str]]:
    """Pass the entries of `file` to `write_batch`. Return their count and the unused columns."""
    import_file, entry_count = _open_file(file, options), 0
    for batch in split_into_batches(
        import_file.iter_entries(),
        ROWS_PER_BATCH,
        lambda entry: len(entry.content) if isinstance(entry, NewItem) else 0,
    ):
        if (entry_count := entry_count + len(batch)) > limits.LIBRARY_FILE_ROWS:
            raise TooLargeError(f"A file may hold {limits.LIBRARY_FILE_ROWS:,} rows. Split it.")
        write_batch(batch)
    return entry_count, import_file.unused_columns


def _open_file(file: IO[bytes], options: ImportOptions) -> _ImportFile:
    """Open `file` as a table or a document, by the extension of `options.name`."""
    _, suffix = formats.split_file_name(options.name)
    if suffix not in SUFFIXES:
        raise InvalidInputError(f"Its name must end in one of: {', '.join(SUFFIXES)}.")
    if suffix not in documents.SUFFIXES:
        return _read_table(file, options)
    document = documents.read_document(file, options.name)
    entry = _build_entry("the file", options, document.title, document.text, "", [])
    if isinstance(entry, SkippedRow):
        raise InvalidInputError(entry.reason)
    return _ImportFile(lambda: iter([entry]), [], None, [])


def _read_table(file: IO[bytes], options: ImportOptions) -> _ImportFile:
    """Open a table, and map its columns to item fields by `options` or by their default names."""
    requested_columns = {
        field: getattr(options, f"{field}_column") for field in _DEFAULT_COLUMN_NAMES
    }
    expected_columns = [
        *filter(None, requested_columns.values()),
        *(
            column_name
            for column_names in _DEFAULT_COLUMN_NAMES.values()
            for column_name in column_names
        ),
    ]
    table = tables.read_table(
        file, options.name, expected_columns, options.sheet, options.header_row
    )
    columns_hint = f"Its columns are: {', '.join(table.columns)}."
    resolved_columns = {
        field: table.find_column(name) if name else None
        for field, name in requested_columns.items()
    }
    for field, name in requested_columns.items():
        if name and not resolved_columns[field]:
            raise InvalidInputError(f"It has no column named {name}. {columns_hint}")
        if (
            name is None
            and (default_column := table.find_column(*_DEFAULT_COLUMN_NAMES[field]))
            not in resolved_columns.values()
        ):
            resolved_columns[field] = default_column
    mapping = ColumnMap(**resolved_columns)
    question_column = _find_question_column(table, mapping)
    if options.title_column is None:
        mapping.title = mapping.title or question_column
    field_columns = mapping.title, mapping.content, mapping.category, mapping.tags, question_column

    def iter_entries() -> Iterator[NewItem | SkippedRow]:
        if mapping.content is None:
            raise InvalidInputError(f"Choose the column that holds the content. {columns_hint}")
        for row in table.iter_rows():
            if row.error:
                yield SkippedRow(place=row.location, reason=row.error)
                continue
            title, content, category, tags, question = (
                None if column is None else row.cells.get(column) for column in field_columns
            )
            answer = _format_cell(content).strip()
            entry = _build_entry(
                row.location,
                options,
                _format_cell(title),
                prepend_question(_format_cell(question), answer),
                _format_cell(category),
                _parse_tags(tags),
            )
            if isinstance(entry, NewItem) and (offset := len(entry.content) - len(answer)) > 0:
                entry = FaqItem(**dict(entry), answer_offset=offset)
            yield entry

    unused_columns = [column for column in table.columns if column not in field_columns]
    return _ImportFile(iter_entries, table.columns, mapping, unused_columns)


def _find_question_column(table: tables.Table, mapping: ColumnMap) -> str | None:
    """Return the column of the questions that the content column answers, if the table is an FAQ.

    An FAQ is recognized by its column names or, in any language, by its titles' question marks.
    """
    if mapping.content is None:
        return None
    column = table.find_column(*_QUESTION_COLUMN_NAMES)
    if column not in (None, mapping.content) and (
        column == mapping.title or mapping.content.casefold() in _ANSWER_COLUMN_NAMES
    ):
        return column
    if mapping.title is None:
        return None
    sample_rows = islice(table.iter_rows(), _FAQ_SAMPLE_ROWS)
    flags = [is_question(_format_cell(row.cells.get(mapping.title))) for row in sample_rows]
    return mapping.title if 2 * sum(flags) >= len(flags) else None


def _format_cell(cell: JsonValue) -> str:
    return "\n".join(map(render_value, cell)) if isinstance(cell, list) else render_value(cell)


def _parse_tags(cell: JsonValue) -> list[str]:
    if isinstance(cell, list):
        return list(map(render_value, cell))
    return re.split(r"[,;|\n]", render_value(cell))


def _build_entry(
    location: str, options: ImportOptions, title: str, content: str, category: str, tags: list[str]
) -> NewItem | SkippedRow:
    """Return a validated item, or a `SkippedRow` with the reason that it is invalid."""
    if not (content := content.strip()):
        return SkippedRow(place=location, reason="It has no content.")
    try:
        return NewItem(
            title=_truncate_to_line(title, MAX_TITLE_LENGTH)
            or _truncate_to_line(content.partition("\n")[0], 80),
            content=content,
            category=category.strip() or options.category,
            tags=[*filter(str.strip, tags), *options.tag],
        )
    except ValidationError as error:
        return SkippedRow(place=location, reason=f"{describe_errors(error.errors())}.")


def _truncate_to_line(text: str, max_length: int) -> str:
    """Collapse the whitespace in `text`, and truncate it to `max_length` with an ellipsis."""
    line = " ".join(text[: max_length * 2].split())
    return line if len(line) <= max_length else line[: max_length - 1] + "…"
