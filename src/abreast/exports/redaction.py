"""Defines the parts that a document can omit, and removes quotations of them from other text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel

OmittedPart = Literal["system_prompts", "tool_results", "cases"]
"""`system_prompts` includes prompt templates. A session's `cases` are its prompts and answers."""

PART_NAMES: dict[OmittedPart, str] = {
    "system_prompts": "system prompts and templates",
    "tool_results": "tool results",
    "cases": "the cases",
}
PLACEHOLDER = "(left out)"

_WORD_PATTERN = re.compile(r"[^\W_]+")
# Both lengths count only letters and digits.
_QUOTE_LENGTH = 32
_MIN_TEXT_LENGTH = 12


def _iter_windows(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield (start, end) of the shortest slices with `_QUOTE_LENGTH` letters, at each boundary."""
    start = length = 0
    for end, word in enumerate(words, 1):
        length += len(word)
        if start and length < _QUOTE_LENGTH:
            yield start - 1, end
        while length >= _QUOTE_LENGTH:
            yield start, end
            length -= len(words[start])
            start += 1


class QuoteRedactor:
    """Replaces verbatim quotations of omitted texts, ignoring case, spacing and punctuation.

    A quotation is any `_QUOTE_LENGTH` consecutive letters of a text, in whole words, or the whole
    of a shorter text that has at least `_MIN_TEXT_LENGTH`.
    """

    def __init__(self) -> None:
        self._text_hashes: set[int] = set()
        self._quote_hashes: set[int] = set()
        self._short_word_counts: set[int] = set()

    def add_texts(self, texts: Iterable[str]) -> None:
        for text in texts:
            if hash(text) in self._text_hashes:
                continue
            self._text_hashes.add(hash(text))
            words = tuple(word.casefold() for word in _WORD_PATTERN.findall(text))
            self._quote_hashes.update(hash(words[start:end]) for start, end in _iter_windows(words))
            if _MIN_TEXT_LENGTH <= sum(map(len, words)) < _QUOTE_LENGTH:
                self._quote_hashes.add(hash(words))
                self._short_word_counts.add(len(words))

    def redact_text(self, text: str) -> str:
        if not self._quote_hashes:
            return text
        matches = list(_WORD_PATTERN.finditer(text))
        words = tuple(match[0].casefold() for match in matches)
        windows = [
            *_iter_windows(words),
            *((i, i + n) for n in self._short_word_counts for i in range(len(words) - n + 1)),
        ]
        parts: list[str] = []
        offset, redacted_end = 0, -1
        for start, end in sorted(
            w for w in windows if hash(words[slice(*w)]) in self._quote_hashes
        ):
            if start > redacted_end:
                parts += text[offset : matches[start].start()], PLACEHOLDER
            redacted_end = max(redacted_end, end)
            offset = matches[redacted_end - 1].end()
        return "".join(parts) + text[offset:]


def map_strings(value: Any, function: Callable[[str], str]) -> Any:
    """Copy `value`, with `function` applied to each string but keys and a model's literals."""
    match value:
        case str():
            return function(value)
        case list():
            return [map_strings(item, function) for item in value]
        case dict():
            return {key: map_strings(item, function) for key, item in value.items()}
        case BaseModel():
            return value.model_copy(
                update={
                    name: map_strings(getattr(value, name), function)
                    for name, field in type(value).model_fields.items()
                    if "Literal[" not in repr(field.annotation)
                }
            )
    return value
