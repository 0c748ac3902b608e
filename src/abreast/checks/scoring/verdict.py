"""Defines the result of a scoring function."""

from typing import NamedTuple


class Verdict(NamedTuple):
    passed: bool | None
    """None if the comparison could not be made."""
    detail: str
    extracted: str | None = None


def shorten_text(text: str, max_length: int = 200) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
