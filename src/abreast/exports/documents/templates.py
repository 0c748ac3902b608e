"""Renders a Jinja template as a self-contained HTML page that can run and load nothing."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from abreast.exports.documents import formatting, rich_text
from abreast.exports.redaction import PART_NAMES

_DIRECTORY = Path(__file__).parent


def render_page(template_path: Path, *style_paths: Path, **context: object) -> Iterator[str]:
    """Render a template that includes `head.html`, with `page.css` and `style_paths` inlined."""
    environment = Environment(
        loader=FileSystemLoader([template_path.parent, _DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["markdown"] = rich_text.render_markdown
    style = "".join(
        path.read_text(encoding="utf-8") for path in (_DIRECTORY / "page.css", *style_paths)
    )
    environment.globals.update(
        context,
        formatting=formatting,
        PART_NAMES=PART_NAMES,
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    )
    return environment.get_template(template_path.name).generate()
