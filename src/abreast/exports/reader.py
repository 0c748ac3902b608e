"""Reads a JSON archive of any size in batches, so that memory use is bounded."""

# ruff: noqa: S302 - only the splitter's own output is unmarshalled

import marshal
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from abreast.core.errors import InvalidInputError
from abreast.exports.sections import BALLOTS_KEY, FORMAT, VERSION, get_sections
from abreast.exports.subprocesses import SubprocessFailedError, stream_module_output


def create_corrupt_archive_error(cause: str) -> InvalidInputError:
    return InvalidInputError(f"The file is damaged, so nothing was imported. {cause.rstrip('.')}.")


@dataclass(frozen=True)
class Archive:
    """An archive whose records are stored in `batch_file` as marshalled batches.

    `batch_ranges` maps each section name to the (offset, size) pairs of its batches.
    """

    version: int
    batch_file: IO[bytes]
    batch_ranges: dict[str, list[tuple[int, int]]]

    @property
    def max_batch_bytes(self) -> int:
        return max((size for ranges in self.batch_ranges.values() for _, size in ranges), default=0)

    def iter_batches(self, section: str) -> Iterator[list[Any]]:
        for offset, size in self.batch_ranges.get(section, ()):
            yield marshal.loads(os.pread(self.batch_file.fileno(), size, offset))


async def read_archive(file: IO[bytes], batch_file: IO[bytes]) -> Archive:
    """Split the JSON in `file` into `batch_file` in a subprocess, and validate its header."""
    output = stream_module_output(
        "abreast.exports.splitter", str(batch_file.fileno()), file, [batch_file.fileno()]
    )
    try:
        result = marshal.loads(b"".join([chunk async for chunk in output]))
    except SubprocessFailedError as error:
        # An excessively long integer can also crash ijson 3.6.
        raise InvalidInputError(
            f"The file is not valid JSON, or could not be read ({error})."
        ) from None
    if "errno" in result:
        raise OSError(result["errno"], os.strerror(result["errno"]))
    if "error" in result:
        raise InvalidInputError(result["error"])
    _validate_header(result["metadata"], set(result["lists"]))
    return Archive(int(result["metadata"]["version"]), batch_file, result["lists"])


def _validate_header(header: dict[str, str], list_names: set[str]) -> None:
    version = header.get("version", "")
    if header.get("format") != FORMAT or not version.isdecimal():
        raise InvalidInputError("This is not a JSON export of Abreast.")
    if int(version) > VERSION:
        raise InvalidInputError(
            f"The file is in version {version} of the format, and this Abreast reads up to "
            f"version {VERSION}. Update Abreast to import it."
        )
    unknown_keys = list_names - {
        BALLOTS_KEY,
        *(section.name for section in get_sections(int(version))),
    }
    if unknown_keys := unknown_keys | header.keys() - {
        "format",
        "version",
        "exported_at",
        "notice",
    }:
        raise create_corrupt_archive_error(
            f"`{min(unknown_keys)[:50]}` is not a list of records that the archive format defines"
        )
    if missing := {"sessions", "chats", "prompts", "prompt_attachments", "messages"} - list_names:
        raise create_corrupt_archive_error(f"The list `{min(missing)}` is missing")
