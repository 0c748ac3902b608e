"""Renders a model's Markdown as HTML that runs no scripts and loads no external resources."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, override

import pygments
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from abreast.exports.documents.safe_markdown import SAFE_LINK_PATTERN, demote_heading_level

# Longer code is not highlighted, because some lexers take quadratic time.
_MAX_HIGHLIGHT_LENGTH = 30_000
_FORMATTER = HtmlFormatter(nowrap=True)
_TEX_PATTERN = re.compile(r"\$\$.{1,2000}?\$\$|\\\[.{1,2000}?\\\]|\\\(.{1,500}?\\\)", re.DOTALL)


class _Renderer(RendererHTML):
    @override
    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """Render an image as a link, so that opening the document does not fetch it."""
        image = tokens[idx]
        label = self.renderInlineAsText(image.children, options, env) or image.attrs["src"]
        return f'<a href="{escape(image.attrs["src"])}">Image: {escape(label)}</a>'

    def table_open(self, *_: Any) -> str:
        return '<div class="scroll" dir="auto" tabindex="0"><table>'

    def table_close(self, *_: Any) -> str:
        return "</table></div>"


class _SafeLinkMarkdown(MarkdownIt):
    @override
    def validateLink(self, url: str) -> bool:
        return bool(SAFE_LINK_PATTERN.match(url))


@lru_cache(maxsize=256)
def _get_lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _highlight_code(code: str, language: str, _: str) -> str:
    lexer = _get_lexer(language) if len(code) <= _MAX_HIGHLIGHT_LENGTH else None
    html = pygments.highlight(code, lexer, _FORMATTER) if lexer else escape(code)
    return f'<pre tabindex="0"><code>{html}</code></pre>'


def _preserve_tex(state: StateInline, silent: bool) -> bool:
    """Emit TeX as inline code, because Markdown would consume its backslashes and underscores."""
    match = _TEX_PATTERN.match(state.src, state.pos, state.posMax)
    if match:
        if not silent:
            state.push("code_inline", "code", 0).content = match[0]
        state.pos = match.end()
    return bool(match)


def _adapt_tokens_to_page(state: StateCore) -> None:
    """Set the text direction, demote headings and convert alignment styles to classes."""
    for token in state.tokens:
        # Set `dir` only on top-level blocks: `dir="auto"` on a list ignores items that have their
        # own `dir`.
        if token.level == 0 and token.nesting == 1:
            token.attrs["dir"] = "auto"
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{demote_heading_level(int(token.tag[1]))}"
        # The page's Content Security Policy blocks inline styles.
        if alignment := token.attrs.pop("style", None):
            token.attrs["class"] = str(alignment).removeprefix("text-align:")


_MARKDOWN = _SafeLinkMarkdown(
    "js-default", {"highlight": _highlight_code, "breaks": True}, renderer_cls=_Renderer
)
_MARKDOWN.inline.ruler.before("escape", "tex", _preserve_tex)
_MARKDOWN.core.ruler.push("adapt_tokens_to_page", _adapt_tokens_to_page)


def render_markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(text))  # noqa: S704 - HTML in the source is escaped
