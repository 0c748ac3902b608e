"""Parses search terms and builds highlighted excerpts. The search itself runs in the database."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import islice

from abreast.library.models import Excerpt, HighlightRange

_MAX_TERMS = 12
_MAX_OPTIONAL_HYPHENS = 3
_INNER_HYPHEN_PATTERN = re.compile(r"(?<=[^\W\d_])-(?=[^\W\d_])")
_EXCERPT_LENGTH = 240
_LEADING_CONTEXT_LENGTH = 60


def parse_search_terms(query: str) -> list[str]:
    """Split `query` into distinct quoted phrases and words, without surrounding punctuation."""
    matches = re.findall(r'["“„]([^"“”]+)["”“]|(\S+)', query)
    terms = [
        phrase.strip() or word.strip('"“”.,;:!?¿¡。，！？') or word for phrase, word in matches
    ]
    return [term for term in dict.fromkeys(terms) if term][:_MAX_TERMS]


def list_spellings(terms: list[str]) -> list[list[str]]:
    """Return `terms`, followed by a copy without each hyphen that joins two letters.

    A PDF does not distinguish a compound's hyphen at the end of a line from a hyphenation point, so
    its text may contain `wellknown` for `well-known`.
    """
    spellings = (
        [*terms[:index], term[: match.start()] + term[match.end() :], *terms[index + 1 :]]
        for index, term in enumerate(terms)
        for match in _INNER_HYPHEN_PATTERN.finditer(term)
    )
    return [terms, *islice(spellings, _MAX_OPTIONAL_HYPHENS)]


class _FoldingTable(dict[int, str]):
    """A `str.translate` table that removes case and accents, like the SQL function `fold`.

    Each character maps to exactly one character, so offsets are preserved.
    """

    def __missing__(self, code_point: int) -> str:
        base_character, *combining_marks = list(unicodedata.normalize("NFKD", chr(code_point)))
        is_accented = all("\u0300" <= mark <= "\u036f" for mark in combining_marks)
        self[code_point] = (base_character if is_accented else chr(code_point)).casefold()[0]
        return self[code_point]


_FOLDING_TABLE = _FoldingTable()


def find_longest_term(terms: Sequence[str], text: str) -> re.Match[str] | None:
    """Return the first match of the longest of `terms` that occurs in `text`, or None."""
    folded_text = text.translate(_FOLDING_TABLE)
    matches = (
        re.search(_build_term_pattern(term), folded_text)
        for term in sorted(terms, key=len, reverse=True)
    )
    return next(filter(None, matches), None)


def find_excerpt_start(text: str, terms: Sequence[str], context_length: int) -> int:
    """Return the offset of a word up to `context_length` characters before the longest term.

    Return 0 if `text` contains none of `terms`.
    """
    term_match = find_longest_term(terms, text)
    if not term_match or term_match.start() <= context_length:
        return 0
    return (
        text.find(" ", term_match.start() - context_length, term_match.start()) + 1
        or term_match.start() - context_length
    )


def build_excerpt(text: str, terms: Sequence[str] = ()) -> Excerpt:
    """Return a one-line excerpt of `text` with `terms` highlighted.

    It starts just before the longest matching term, or at the start of `text` if none matches.
    """
    start = find_excerpt_start(text, terms, _LEADING_CONTEXT_LENGTH)
    end = start + _EXCERPT_LENGTH
    line = "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
    terms_pattern = "|".join(map(_build_term_pattern, sorted(terms, key=len, reverse=True)))
    term_matches = re.finditer(terms_pattern, line.translate(_FOLDING_TABLE)) if terms else ()
    return Excerpt(
        text=line,
        marks=[
            HighlightRange(start=term_match.start(), end=term_match.end())
            for term_match in term_matches
        ],
    )


def _build_term_pattern(term: str) -> str:
    words = term.translate(_FOLDING_TABLE).split() or [term]
    return r"\s+".join(
        "-?".join(map(re.escape, _INNER_HYPHEN_PATTERN.split(word))) for word in words
    )
