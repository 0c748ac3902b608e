"""Splits a text into passages that fit in an embedding model's context window."""

import re
from collections.abc import Iterator

# A token is rarely shorter than one character, and the smallest models accept 512 tokens.
PASSAGE_LENGTH = 500
_BOUNDARY_PATTERNS = [
    re.compile(rf"(?s).{{{PASSAGE_LENGTH // 2},}}{end}")
    for end in (r"\n\s*\n", r"(?:[.!?]\s|[\n。！？])", r"\s")
]
_NON_WHITESPACE_PATTERN = re.compile(r"\S")


def split_passages(text: str) -> Iterator[tuple[int, str]]:
    """Yield the start offset and text of each passage of `text`.

    Where possible, a passage ends at a paragraph, sentence or word boundary, in that order.
    """
    end = 0
    while start_match := _NON_WHITESPACE_PATTERN.search(text, end):
        start = start_match.start()
        end = start + PASSAGE_LENGTH
        if end < len(text):
            boundary_matches = (pattern.match(text, start, end) for pattern in _BOUNDARY_PATTERNS)
            end = next(
                (boundary_match.end() for boundary_match in boundary_matches if boundary_match), end
            )
        yield start, text[start:end].rstrip()
