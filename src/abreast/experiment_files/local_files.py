"""Reads the files that an experiment file or a command's options name, in the user's process."""

import codecs
from pathlib import Path

from abreast.core import limits
from abreast.core.errors import InvalidInputError

FILE_SCHEME = "file://"


def resolve_path(reference: str, directory: Path) -> Path:
    """Return the path of `reference`, which may start with `file://`, relative to `directory`."""
    path = Path(reference.removeprefix(FILE_SCHEME))
    return directory / (path.expanduser() if path.parts[:1] == ("~",) else path)


def read_binary_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limits.EXPERIMENT_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InvalidInputError(f"Cannot read {path}: {reason}.") from None
    if len(data) > limits.EXPERIMENT_FILE_BYTES:
        max_megabytes = limits.EXPERIMENT_FILE_BYTES // limits.MEGABYTE
        raise InvalidInputError(f"{path} is larger than the limit of {max_megabytes} MB.")
    return data


def read_text_file(path: Path) -> str:
    """Return the text of `path`, which is UTF-8, or UTF-16 with a byte order mark."""
    data = read_binary_file(path)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text.") from None


def resolve_text(text: str, directory: Path) -> str:
    """Return the contents of the file for `file://PATH`, without its last newline, or else `text`.

    A backslash before `file://` escapes it.
    """
    if not text.startswith(FILE_SCHEME):
        return text[1:] if _is_reference_like(text) else text
    path = resolve_path(text, directory)
    if not (content := read_text_file(path)).strip():
        raise InvalidInputError(f"{path} is empty.")
    return content.replace("\r\n", "\n").removesuffix("\n")


def escape_text(text: str) -> str:
    """Return the string that `resolve_text` converts to `text`."""
    return f"\\{text}" if _is_reference_like(text) else text


def _is_reference_like(text: str) -> bool:
    return text.lstrip("\\").startswith(FILE_SCHEME)
