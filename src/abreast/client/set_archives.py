"""Packs a prompt set and the files that its rows name into one ZIP archive."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from abreast.cases import case_files
from abreast.cases.models import SetOptions
from abreast.cases.set_tables import open_set_table
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError


def write_set_archive(
    table_path: Path, root: Path | None, query: Mapping[str, object], output_file: IO[bytes]
) -> str:
    """Write the archive to `output_file`, and return the name of the table's member.

    Paths are relative to the table. Each must resolve to a file inside `root`, which defaults to
    the table's directory, so that a downloaded set cannot upload the user's other files.
    """
    options = SetOptions.model_validate(
        {
            name: [value]
            if isinstance(value, str) and SetOptions.model_fields[name].default == []
            else value
            for name, value in query.items()
            if value is not None
        }
    )
    directory = table_path.parent.resolve()
    root = root.resolve() if root else directory
    # Members are named by absolute path, so that `../` and absolute paths have a member too.
    table_name = (directory / table_path.name).as_posix().lstrip("/")
    with (
        table_path.open("rb") as table_file,
        ZipFile(output_file, "w", strict_timestamps=False) as archive,
    ):
        archive.write(table_path, table_name)
        member_names = {table_name}
        table = open_set_table(table_file, options.name, options)
        for row in table.iter_rows():
            try:
                for path in case_files.iter_file_paths(table.layout, row.cells):
                    if (name := case_files.get_member_name(table_name, path)) not in member_names:
                        member_names.add(name)
                        archive.write(_resolve_file(directory, path, root), name)
            except InvalidInputError as error:
                raise InvalidInputError(f"On {row.location}: {error}") from None
            if output_file.tell() > limits.LIBRARY_FILE_BYTES:
                limit = limits.LIBRARY_FILE_BYTES // limits.MEGABYTE
                raise TooLargeError(f"A set and its files may total {limit} MB. Split it.")
    output_file.seek(0)
    return table_name


def _resolve_file(directory: Path, path: str, root: Path) -> Path:
    try:
        file = (directory / path).resolve()
        if not file.is_relative_to(root):
            raise InvalidInputError(
                f"Its file {path} is outside {root}. To allow it, set files_root (--files-root) "
                "to a directory that contains it."
            )
        if not file.is_file():
            raise InvalidInputError(f"Its file {path} does not exist in {directory}.")
        case_files.validate_file_size(path, file.stat().st_size)
    except OSError as error:
        raise InvalidInputError(
            f"Its file {path[:200]} cannot be read: {error.strerror}."
        ) from None
    return file
