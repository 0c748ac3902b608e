"""Finds a quote in an answer by comparing tokens, ignoring whitespace, case and Markdown."""

import re
import unicodedata

_UNSPACED_SCRIPT_RANGES = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER_PATTERN = rf"(?:[^\W_{_UNSPACED_SCRIPT_RANGES}]|[\u0300-\u036f\u200b])"
# A number or word is one token, so "5" does not match "-5" or "3.5", nor does "can" match "can't".
_TOKEN_PATTERN = re.compile(
    rf"""\]\([^()\s]{{1,2000}}\) | [*_`~\#>|\\\[\]\u200b] | (?<!\S)[-–—•](?!\S)  # Markdown
    | ( (?:(?<!\w)[-−])?\d+(?:[.,]\d+)*{_LETTER_PATTERN}*
      | {_LETTER_PATTERN}+(?:['’]{_LETTER_PATTERN}+)* | \S )""",
    re.VERBOSE,
)
_PUNCTUATION_TRANSLATION = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b")
# A model may add these characters before or after a quote.
_QUOTE_STRIP_CHARACTERS = " \t\n\"'“”‘’«».…,;:。"
_EMPHASIS_CHARACTERS = "*_`"


class QuoteMatcher:
    """Searches for quotes in one text, which it tokenizes once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _tokenize_text(text)
        self._normalized_text = _join_tokens(self._tokens)

    def find_quote(self, quote: str) -> str | None:
        """Return the passage of the original text that matches `quote`, or None if none does."""
        quote_tokens = _tokenize_text(quote.strip(_QUOTE_STRIP_CHARACTERS))
        has_alphanumeric = any(character.isalnum() for character in quote)
        if (
            not (quote_tokens and has_alphanumeric)
            or (offset := self._normalized_text.find(_join_tokens(quote_tokens))) < 0
        ):
            return None
        first_token_index = self._normalized_text.count("\0", 0, offset)
        start, end = (
            self._tokens[first_token_index].start(),
            self._tokens[first_token_index + len(quote_tokens) - 1].end(),
        )
        start = len(self._text[:start].rstrip(_EMPHASIS_CHARACTERS))
        end = len(self._text) - len(self._text[end:].lstrip(_EMPHASIS_CHARACTERS))
        return self._text[start:end]


def _tokenize_text(text: str) -> list[re.Match[str]]:
    """Return the word, number and symbol tokens of `text`, without Markdown syntax."""
    return [token for token in _TOKEN_PATTERN.finditer(text) if token[1]]


def _join_tokens(tokens: list[re.Match[str]]) -> str:
    """Return `tokens` as one normalized string, with a NUL before and after each token."""
    joined = "\0".join(["", *(token[1] for token in tokens), ""])
    return unicodedata.normalize("NFC", joined).translate(_PUNCTUATION_TRANSLATION).casefold()
