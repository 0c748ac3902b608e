"""Renders a session as a single self-contained HTML page."""

from pathlib import Path
from typing import TextIO

from abreast.exports.documents import evaluations
from abreast.exports.documents.source import SessionDocument
from abreast.exports.documents.templates import render_page


def write_document(document: SessionDocument, output_file: TextIO) -> None:
    template_path = Path(__file__).with_name("page.html")
    output_file.writelines(
        render_page(template_path, title=document.title, document=document, evaluations=evaluations)
    )
