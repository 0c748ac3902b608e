"""Identifies a file's format, decompresses it, and decodes its text."""

import codecs
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import IO, TextIO

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError

GZIP_SIGNATURE, ZIP_SIGNATURE, PARQUET_SIGNATURE = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_BOUNDED_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCODING_MESSAGE = "It is not text in UTF-8. Save it with that encoding (in Excel, as CSV UTF-8)."


class _AutoClosingFile(io.BufferedRandom):
    """A temporary file that stays open for as long as a lazy reader references it."""

    def __del__(self) -> None:
        self.close()


def split_file_name(file_name: str) -> tuple[str, str]:
    """Return the stem and the lowercase extension of `file_name`, ignoring a final `.gz`."""
    path = PurePath(file_name)
    if path.suffix.lower() == ".gz":
        path = PurePath(path.stem)
    return path.stem, path.suffix.lower()


def has_signature(file: IO[bytes], *signatures: bytes) -> bool:
    """Return whether `file` starts with one of `signatures`. The file position is unchanged."""
    return os.pread(file.fileno(), 8, 0).startswith(signatures)


def validate_unpacked_size(size: int) -> None:
    if size > limits.LIBRARY_FILE_BYTES:
        raise TooLargeError(
            f"It unpacks to more than {limits.LIBRARY_FILE_BYTES // limits.MEGABYTE} MB. Split it."
        )


def decompress_file(file: IO[bytes]) -> IO[bytes]:
    """Return a temporary file with the content of a gzip `file`, or any other `file` itself."""
    if not has_signature(file, GZIP_SIGNATURE):
        return file
    output_file = _AutoClosingFile(TemporaryFile(buffering=0))  # noqa: SIM115
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as source:
            while chunk := source.read(limits.MEGABYTE):
                output_file.write(chunk)
                validate_unpacked_size(output_file.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(f"Its gzip data is damaged or incomplete ({error}).") from error
    output_file.flush()
    output_file.seek(0)
    return output_file


def open_archive(file: IO[bytes]) -> zipfile.ZipFile:
    """Open a ZIP archive or an Office file, and enforce the limit on its unpacked size."""
    archive = zipfile.ZipFile(file)
    # `zipfile` unpacks a block of any other method whole, whatever size the entry declares.
    if any(entry.compress_type not in _BOUNDED_ZIP_METHODS for entry in archive.infolist()):
        raise InvalidInputError("Its compression method is not supported. Use ZIP's Deflate.")
    validate_unpacked_size(sum(entry.file_size for entry in archive.infolist()))
    return archive


@contextmanager
def translate_parser_errors(format_name: str) -> Iterator[None]:
    """Convert the arbitrary exceptions that a library raises for a corrupt file."""
    try:
        yield
    except InvalidInputError, TooLargeError:
        raise
    except BaseException as error:
        # A panic in a Rust library is not an `Exception`, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InvalidInputError(
            f"It is not {format_name}, or is damaged or has a password ({error})."
        ) from error


@contextmanager
def open_text(file: IO[bytes]) -> Iterator[TextIO]:
    """Open `file` from its start as UTF-8, or as UTF-16 if it has that byte order mark."""
    is_utf16 = has_signature(file, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = "utf-16" if is_utf16 else "utf-8-sig"
    try:
        with open(file.fileno(), encoding=encoding, closefd=False) as text_file:
            text_file.seek(0)
            if "\0" in text_file.read(4):  # UTF-16 without a byte order mark, or binary data.
                raise InvalidInputError(_ENCODING_MESSAGE)
            text_file.seek(0)
            yield text_file
    except UnicodeError as error:
        raise InvalidInputError(_ENCODING_MESSAGE) from error
