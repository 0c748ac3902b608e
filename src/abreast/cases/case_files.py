"""Reads the images and PDFs that a set's rows name. The server never reads a path.

A file is a data URL in the cell, or a member of the ZIP archive that the table came in.
"""

import binascii
import posixpath
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from mimetypes import guess_extension
from typing import Any
from uuid import UUID, uuid4
from zipfile import ZipFile

from abreast.cases import column_names
from abreast.cases.fields import decode_container, to_list
from abreast.cases.models import FILES_KEY, MISSING_FILES_HINT, Cells, Layout
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.files.formats import translate_parser_errors
from abreast.files.media_types import detect_media_type
from abreast.files.table_model import normalize_column_name
from abreast.files.values import render_value

_DATA_URL_PATTERN = re.compile(r"data:[\w.+/-]*(?:;[\w=.-]+)*;base64,")
_MEDIA_PATH_PATTERN = re.compile(r"[^\n]{1,1000}\.(?:png|jpe?g|gif|webp|pdf)", re.IGNORECASE)
_WEB_SCHEMES = ("http://", "https://")


@dataclass(frozen=True)
class StoredFile:
    id: UUID
    name: str
    media_type: str
    data: bytes


def is_file_field(field: str, values: list[Any]) -> bool:
    """Return whether `values` are data URLs, or paths of images and PDFs in a field so named."""
    key = normalize_column_name(field.rpartition(".")[2]).rstrip("s0123456789")
    has_file_name = key.startswith(column_names.FILE_PREFIXES) or key.endswith(
        column_names.FILE_PREFIXES
    )

    def is_reference(item: object) -> bool:
        if not isinstance(item, str) or item.startswith(_WEB_SCHEMES):
            return False
        is_path = has_file_name or item.startswith("file://")
        return bool(
            _DATA_URL_PATTERN.match(item)
            or (is_path and _MEDIA_PATH_PATTERN.fullmatch(item.strip()))
        )

    return any(is_reference(item) for value in values for item in to_list(value))


def iter_file_paths(layout: Layout, cells: Cells) -> Iterator[str]:
    """Yield the paths that the row names, relative to its table unless they are absolute."""
    for field in layout.files:
        for reference in _list_references(layout, cells, field):
            if not _DATA_URL_PATTERN.match(reference):
                yield _parse_path(reference)


def get_member_name(table_name: str, path: str) -> str:
    """Return the archive member for `path`, which the table in the member `table_name` names."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(table_name), path)).lstrip("/")


def _list_references(layout: Layout, cells: Cells, field: str) -> list[str]:
    items = to_list(decode_container(layout.get_value(cells, field)))
    return [text for item in items if (text := render_value(item).strip())]


def _parse_path(reference: str) -> str:
    if reference.startswith(_WEB_SCHEMES):
        raise InvalidInputError(
            f"Its file {reference[:200]} is a URL, which is never fetched. "
            "Download it, and give its path."
        )
    return reference.removeprefix("file://").replace("\\", "/")


class FileCollector:
    """Passes each distinct file of a set to `write_file` once."""

    def __init__(
        self, write_file: Callable[[StoredFile], None], archive: ZipFile | None, table_name: str
    ) -> None:
        self._write_file, self._archive, self._table_name = write_file, archive, table_name
        self._entries_by_digest: dict[str, dict[str, str]] = {}
        self._entries_by_path: dict[str, dict[str, str]] = {}

    def extract_files(self, layout: Layout, cells: Cells) -> None:
        """Add the row's files to `cells`, and replace each column of data URLs with their names."""
        references = {field: _list_references(layout, cells, field) for field in layout.files}
        if sum(map(len, references.values())) > limits.ATTACHMENTS_PER_PROMPT:
            raise InvalidInputError(f"It has more than {limits.ATTACHMENTS_PER_PROMPT} files.")
        for field, texts in references.items():
            entries = list(map(self._load_entry, texts))
            cells[FILES_KEY] = [*cells.get(FILES_KEY, ()), *entries]
            if field in cells and any(map(_DATA_URL_PATTERN.match, texts)):
                cells[field] = ", ".join(entry["name"] for entry in entries)

    def _load_entry(self, reference: str) -> dict[str, str]:
        if match := _DATA_URL_PATTERN.match(reference):
            try:
                return self._add_file("Its data URL", b64decode(reference[match.end() :]))
            except binascii.Error, ValueError:
                raise InvalidInputError("Its data URL is not valid Base64.") from None
        path = _parse_path(reference)
        if path not in self._entries_by_path:
            self._entries_by_path[path] = self._add_file(path, self._read_member(path))
        return self._entries_by_path[path]

    def _read_member(self, path: str) -> bytes:
        if not self._archive:
            raise InvalidInputError(
                f"It names the file {path[:200]}. {MISSING_FILES_HINT}, or set file_column to an "
                "empty value to run without them."
            )
        try:
            member = self._archive.getinfo(get_member_name(self._table_name, path))
        except KeyError:
            raise InvalidInputError(f"Its file {path[:200]} is not in the archive.") from None
        validate_file_size(path, member.file_size)
        with translate_parser_errors("a ZIP archive"):
            return self._archive.read(member)

    def _add_file(self, source: str, data: bytes) -> dict[str, str]:
        validate_file_size(source, len(data))
        if (digest := sha256(data).hexdigest()) not in self._entries_by_digest:
            media_type = detect_media_type(source, data)
            # The model may see the name, and one such as `cat_01.jpg` would give the answer away.
            name = f"file-{digest[:8]}{guess_extension(media_type)}"
            self._write_file(file := StoredFile(uuid4(), name, media_type, data))
            self._entries_by_digest[digest] = {
                "id": str(file.id),
                "name": name,
                "media_type": media_type,
                "sha256": digest,
            }
        return self._entries_by_digest[digest]


def validate_file_size(name: str, size: int) -> None:
    if size > limits.ATTACHMENT_BYTES:
        limit = limits.ATTACHMENT_BYTES // limits.MEGABYTE
        raise TooLargeError(f"{name[:200]} is larger than the limit of {limit} MB for a file.")
