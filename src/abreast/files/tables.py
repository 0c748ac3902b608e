"""Reads a table from a file in any supported format.

Rows are read lazily. Ambiguous or malformed input is rejected with its line or row number.
"""

from collections.abc import Collection
from typing import IO

from abreast.core.errors import InvalidInputError
from abreast.files import delimited, formats, json_tables, parquet, xlsx
from abreast.files.table_model import ReadOptions, Table, TableRow

__all__ = ["SUFFIXES", "Table", "TableRow", "read_table"]

_READERS = {
    ".csv": delimited.read_csv_table,
    ".tsv": delimited.read_tsv_table,
    ".txt": delimited.read_text_table,
    ".xlsx": xlsx.read_xlsx_table,
    ".json": json_tables.read_json_table,
    ".jsonl": json_tables.read_jsonl_table,
    ".ndjson": json_tables.read_jsonl_table,
    ".parquet": parquet.read_parquet_table,
}
SUFFIXES = (*_READERS, ".gz")


def read_table(
    file: IO[bytes],
    file_name: str,
    expected_columns: Collection[str],
    sheet: str | None = None,
    header_row: int | None = None,
) -> Table:
    """Open the table in `file`, in the format that the extension of `file_name` indicates.

    `expected_columns` helps to distinguish the header from title rows and data. `sheet` selects an
    xlsx worksheet, or an array in a JSON object. `header_row` is the header's line or row number,
    or 0 if there is no header. By default, both are detected.
    """
    _, suffix = formats.split_file_name(file_name)
    if suffix not in _READERS:
        raise InvalidInputError(
            f"A table's name ends in one of: {', '.join(_READERS)}, optionally followed by .gz."
        )
    file = formats.decompress_file(file)
    # A binary format is unambiguous, even if the file was renamed instead of converted.
    if formats.has_signature(file, formats.ZIP_SIGNATURE):
        suffix = ".xlsx"
    elif formats.has_signature(file, formats.PARQUET_SIGNATURE):
        suffix = ".parquet"
    elif suffix == ".txt" and json_tables.starts_with_json_object(file):
        suffix = ".json"
    return _READERS[suffix](file, ReadOptions(expected_columns, sheet, header_row))
