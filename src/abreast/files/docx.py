"""Extracts the text of a Word document, with its headings, lists, tables and notes."""

import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from abreast.files import formats

_PARTS = ("word/document.xml", "word/footnotes.xml", "word/endnotes.xml")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, the source of a tracked move, and the duplicate of a text box for old readers.
_SKIPPED_TAGS = {"pPr", "rPr", "del", "moveFrom", "Fallback"}
_HEADING_NAME_PATTERN = re.compile(r"(?i)title|heading ([1-6])")


def iter_docx_blocks(file: IO[bytes]) -> Iterator[str]:
    """Yield the text of each paragraph and table row, with Markdown's heading and list markers."""
    with formats.translate_parser_errors("a docx document"):
        archive = formats.open_archive(file)
        markers = _read_style_markers(archive)
        for part in _PARTS:
            if part == _PARTS[0] or part in archive.namelist():
                for block in _iter_elements(archive, part, {"p", "tr"}):
                    if text := _extract_text(block).strip():
                        yield f"{_get_marker(block, markers)}{text}\n\n"


def _iter_elements(archive: ZipFile, part: str, tags: set[str]) -> Iterator[Element]:
    """Yield the outermost elements that have one of `tags`, and discard each afterwards."""
    depth = 0
    with archive.open(part) as source:
        # Expat limits entity expansion, and ElementTree loads no external entities.
        for event, element in iterparse(source, ("start", "end")):  # noqa: S314
            if _get_tag(element) in tags:
                depth += 1 if event == "start" else -1
                if not depth:
                    yield element
                    element.clear()


def _read_style_markers(archive: ZipFile) -> dict[str, str]:
    """Map style IDs, which are localized, to Markdown markers by the styles' English names."""
    markers: dict[str, str] = {}
    if "word/styles.xml" in archive.namelist():
        for style in _iter_elements(archive, "word/styles.xml", {"style"}):
            style_id = _get_attribute(style, "styleId")
            if match := _HEADING_NAME_PATTERN.fullmatch(_get_attribute(style.find("{*}name"))):
                markers[style_id] = "#" * int(match[1] or 1) + " "
            elif style.find("{*}pPr/{*}numPr") is not None:
                markers[style_id] = "- "
    return markers


def _get_marker(block: Element, markers: dict[str, str]) -> str:
    list_marker = "" if block.find("{*}pPr/{*}numPr") is None else "- "
    return markers.get(_get_attribute(block.find("{*}pPr/{*}pStyle")), list_marker)


def _extract_text(element: Element) -> str:
    tag = _get_tag(element)
    if tag == "t":
        return element.text or ""
    if tag in _SKIPPED_TAGS:
        return ""
    if tag == "tr":
        cells = [_extract_text(child).strip() for child in element if child.tag[-2:] != "Pr"]
        return " | ".join(cells) + "\n" if any(cells) else ""
    text = _CHARACTERS.get(tag) or "".join(map(_extract_text, element))
    return text + "\n" if tag == "p" else text


def _get_tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _get_attribute(element: Element | None, name: str = "val") -> str:
    attributes = {} if element is None else element.attrib
    return next((value for key, value in attributes.items() if key.endswith("}" + name)), "")
