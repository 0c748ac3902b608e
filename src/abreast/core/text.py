"""Text sanitization and bounded JSON parsing for external input.

PostgreSQL accepts neither NUL characters nor unpaired surrogates.
"""

import json
import math
import re
from typing import Any

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError

_INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Join surrogate pairs in `text`, and replace NUL and unpaired surrogates with U+FFFD."""
    if not _INVALID_CHARACTERS.search(text):
        return text
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.replace("\0", "\ufffd")


def sanitize_json(value: Any, depth: int = 0) -> Any:
    """Apply `sanitize_text` to every string in `value`, and replace NaN and infinity with None."""
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, list | dict):
        return value
    if depth >= limits.JSON_DEPTH:
        raise create_depth_error()
    if isinstance(value, list):
        return [sanitize_json(item, depth + 1) for item in value]
    return {sanitize_text(key): sanitize_json(item, depth + 1) for key, item in value.items()}


def parse_json(data: bytes) -> Any:
    """Parse and sanitize the JSON in `data`, enforcing the depth and value count limits.

    The value count is checked before parsing, to bound memory use.
    """
    text = data.decode("utf-8-sig", "surrogatepass")
    if exceeds_value_limit(text, limits.JSON_VALUES):
        raise TooLargeError(f"The JSON holds more than {limits.JSON_VALUES:,} values.")
    try:
        return sanitize_json(json.loads(text))
    except RecursionError:
        raise create_depth_error() from None


def exceeds_value_limit(text: str, max_values: int) -> bool:
    """Return whether the JSON in `text` has more than `max_values` values.

    The count is estimated from the commas and opening brackets outside strings.
    """

    def count_delimiters(part: str) -> int:
        return sum(map(part.count, ",[{"))

    if len(text) <= max_values or count_delimiters(text) <= max_values:
        return False
    without_escapes = text.replace("\\\\", "").replace('\\"', "")
    quotes_per_value = 4  # Two quotes enclose a key, and two enclose a string value.
    if without_escapes.count('"') > quotes_per_value * max_values:
        return True
    return count_delimiters("".join(without_escapes.split('"')[::2])) > max_values


def create_depth_error() -> InvalidInputError:
    return InvalidInputError(f"The JSON is nested more than {limits.JSON_DEPTH} levels deep.")


class StreamSanitizer:
    """Applies `sanitize_text` to a stream, whose chunks may split a surrogate pair."""

    def __init__(self) -> None:
        self._pending_surrogate = ""

    def sanitize_chunk(self, chunk: str) -> str:
        """Return `chunk` sanitized, buffering a trailing high surrogate until the next call."""
        text, self._pending_surrogate = self._pending_surrogate + chunk, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._pending_surrogate = text[:-1], text[-1]
        return sanitize_text(text)

    def flush_pending(self) -> str:
        """Return the buffered surrogate, if any, as U+FFFD. Call this when the stream ends."""
        remainder, self._pending_surrogate = self._pending_surrogate, ""
        return sanitize_text(remainder)
