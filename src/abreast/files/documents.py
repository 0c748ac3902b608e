"""Reads the text and title of plain text, markup, Word and PDF documents."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.text import sanitize_text
from abreast.files import formats
from abreast.files.docx import iter_docx_blocks

SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt", ".docx", ".pdf")
# A Markdown or AsciiDoc heading, or an underlined one, with nothing but front matter before it.
_TITLE_PATTERN = re.compile(
    r"(?s:---\n.*?\n---\n)?\s*+(?:[#=] +(\S.*)|(?:[=*#]{3,}\n *)?(\S.*)\n[=*#]{3,} *\n)"
)
# PDFium joins the lines around a hyphen at the end of a line, and marks it with U+0002 or U+FFFE.
_BROKEN_WORD_PATTERN = re.compile(r"\b(\w++)[\x02\ufffe](?=(\w*))")


@dataclass(frozen=True)
class Document:
    title: str
    text: str


def read_document(file: IO[bytes], file_name: str) -> Document:
    """Read the document in `file`, in the format that the extension of `file_name` indicates.

    The title is the document's leading heading, or else the stem of `file_name`.
    """
    stem, suffix = formats.split_file_name(sanitize_text(file_name))
    file = formats.decompress_file(file)
    if suffix == ".pdf":
        text = _restore_hyphens(_join_blocks(_iter_pdf_pages(file)))
        if not text.strip():
            raise InvalidInputError("It has no text. If it is a scan, run it through OCR first.")
    else:
        text = _join_blocks(iter_docx_blocks(file) if suffix == ".docx" else _iter_chunks(file))
    heading = _TITLE_PATTERN.match(text)
    return Document(heading[1] or heading[2] if heading else stem, sanitize_text(text))


def _join_blocks(blocks: Iterable[str]) -> str:
    """Concatenate `blocks`. Raises `InvalidInputError` as soon as they exceed the size limit."""
    accepted_blocks, length = [], 0
    for block in blocks:
        accepted_blocks.append(block)
        if (length := length + len(block)) > limits.PROMPT_BYTES:
            raise InvalidInputError(
                f"A document may contain at most {limits.PROMPT_BYTES // limits.MEGABYTE} MB of "
                "text. Split it."
            )
    return "".join(accepted_blocks)


def _iter_chunks(file: IO[bytes]) -> Iterator[str]:
    with formats.open_text(file) as text_file:
        yield from iter(partial(text_file.read, limits.MEGABYTE), "")


def _iter_pdf_pages(file: IO[bytes]) -> Iterator[str]:
    """Yield the text of each page. PDFium can crash or hang, so call this in a subprocess."""
    import pypdfium2

    try:
        for page in pypdfium2.PdfDocument(file):
            yield page.get_textpage().get_text_range().replace("\r\n", "\n") + "\n\n"
    except pypdfium2.PdfiumError as error:
        raise InvalidInputError(
            f"It is not a PDF, or is damaged or has a password. {error}"
        ) from None


def _restore_hyphens(text: str) -> str:
    """Keep a line's final hyphen if it is part of the word, and remove it otherwise.

    It is kept before a capital letter, beside a digit, and in a word that `text` hyphenates
    elsewhere. Keyword search finds a hyphenated term under either spelling.
    """
    compounds = set(re.findall(r"\b(\w++)-(?=(\w+))", text.casefold()))

    def join_word(match: re.Match[str]) -> str:
        left, right = match.groups()
        is_compound = (left.casefold(), right.casefold()) in compounds
        is_continuation = left[-1].isalpha() and right[:1].isalpha() and not right[0].isupper()
        return left if is_continuation and not is_compound else left + "-"

    return re.sub("[\x02\ufffe]", "-", _BROKEN_WORD_PATTERN.sub(join_word, text))
