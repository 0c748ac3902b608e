"""Sanitises Markdown so that it runs no scripts, loads no resources and leaves no block open."""

import re
from typing import override

from markdown_it import MarkdownIt
from markdown_it.token import Token

SAFE_LINK_PATTERN = re.compile(r"https?://|mailto:", re.IGNORECASE)
_PUNCTUATION_PATTERN = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])")
_POSSIBLY_UNSAFE_PATTERN = re.compile(r"<|!\[|\]:|\]\((?!https?://)")
# Group 1 matches text to preserve: an escape sequence, a code span or an autolink.
_UNSAFE_PATTERN = re.compile(
    r"(\\.|(?<!`)(`{1,3})(?!`).{1,500}?(?<!`)\2(?!`)|<https?://[^\s<>]*>)"
    r"|<(?=[A-Za-z/!?])|!(?=\[)|(?<=\]):|(?<=\])\((?!https?://|mailto:)"
)


class _PermissiveMarkdown(MarkdownIt):
    """A parser that accepts every link, to model the most permissive Markdown viewer."""

    @override
    def validateLink(self, url: str) -> bool:
        return True


_PERMISSIVE_PARSER = _PermissiveMarkdown("commonmark").enable("table")
_BLOCK_PARSER = (
    MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "reference"])
)


def escape_markdown(text: str) -> str:
    """Collapse `text` to one line and escape its Markdown punctuation."""
    return _PUNCTUATION_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def wrap_in_code_fence(text: str) -> str:
    """Wrap `text` in a code fence that is longer than any run of backticks in it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def demote_heading_level(level: int) -> int:
    """Map an answer's heading `level` to 4, 5 or 6, below the document's own three levels."""
    return min(6, max(4, level + 2))


def sanitize_markdown(text: str) -> str:
    """Escape the HTML, images and unsafe links in `text`, and keep its other formatting.

    If the escaped text is still unsafe, the original is returned in a code fence.
    """
    text = re.sub(r"\r\n?", "\n", text).strip("\n")
    unsafe_match = _POSSIBLY_UNSAFE_PATTERN.search(text)
    if not unsafe_match and not any(marker in text for marker in ("```", "~~~", "# ")):
        return text
    blocks = _BLOCK_PARSER.parse(f"{text}\n\nend")
    lines = text.split("\n")
    for block in blocks:
        if block.type == "heading_open" and block.map and "#" in block.markup:
            demoted_markup = "#" * demote_heading_level(len(block.markup))
            lines[block.map[0]] = lines[block.map[0]].replace(block.markup, demoted_markup, 1)
    # Close an unterminated fence, which would otherwise extend to the end of the document.
    if blocks[-1].type == "fence":
        lines.append(blocks[-1].markup)
    if not unsafe_match:
        return "\n".join(lines)
    code_line_indexes = {
        line_index
        for block in blocks
        if block.type in ("fence", "code_block") and block.map
        for line_index in range(*block.map)
    }
    escaped = "\n".join(
        line if line_index in code_line_indexes else _UNSAFE_PATTERN.sub(_escape_match, line)
        for line_index, line in enumerate(lines)
    )
    return escaped if _is_safe(escaped) else wrap_in_code_fence(text)


def _escape_match(match: re.Match[str]) -> str:
    return match[1] or f"\\{match[0]}"


def _is_safe(text: str) -> bool:
    definitions: dict[str, object] = {}
    blocks = _PERMISSIVE_PARSER.parse(f"{text}\n\nend", definitions)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    is_terminated = blocks[-1].type == "paragraph_close"
    return is_terminated and not definitions and not any(map(_is_unsafe_token, tokens))


def _is_unsafe_token(token: Token) -> bool:
    if token.type == "link_open":
        return not SAFE_LINK_PATTERN.match(str(token.attrs["href"]))
    return token.type in ("html_block", "html_inline", "image")
