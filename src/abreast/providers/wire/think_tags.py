"""Separates the reasoning block, `<think>` or `[THINK]`, that opens some models' answers."""

from typing import Literal

from abreast.core.model_output import REASONING_TAGS
from abreast.providers.exchange import Exchange

_MAX_INDENT = 100


class ThinkTagParser:
    """Splits the deltas given to `feed_text` into reasoning and answer text.

    Only a tag at the start of the answer opens reasoning. A later tag is ordinary text.
    """

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._buffer = self._close_tag = ""
        self._state: Literal["prefix", "reasoning", "whitespace", "text"] = "prefix"

    def feed_text(self, delta: str) -> None:
        match self._state:
            case "text":
                self._exchange.emit_text(delta)
            case "prefix":
                self._parse_prefix(delta)
            case "reasoning":
                self._parse_reasoning(delta)
            case "whitespace":
                self._skip_leading_whitespace(delta)

    def flush_buffer(self) -> None:
        buffered_text, self._buffer = self._buffer, ""
        if self._state == "reasoning":
            self._exchange.emit_reasoning(buffered_text)
        else:
            self._exchange.emit_text(buffered_text)

    def _parse_prefix(self, delta: str) -> None:
        text, self._buffer = self._buffer + delta, ""
        stripped_text = text.lstrip()
        for open_tag in REASONING_TAGS if len(text) - len(stripped_text) < _MAX_INDENT else ():
            if stripped_text.startswith(open_tag):
                self._state, self._close_tag = "reasoning", REASONING_TAGS[open_tag]
                self.feed_text(stripped_text.removeprefix(open_tag))
                return
            if open_tag.startswith(stripped_text):
                self._buffer = text
                return
        self._state = "text"
        self.feed_text(text)

    def _parse_reasoning(self, delta: str) -> None:
        reasoning, close_tag, remainder = (self._buffer + delta).partition(self._close_tag)
        tag_index = reasoning.rfind(self._close_tag[0])
        has_partial_close_tag = (
            not close_tag and tag_index >= 0 and self._close_tag.startswith(reasoning[tag_index:])
        )
        self._buffer = reasoning[tag_index:] if has_partial_close_tag else ""
        self._exchange.emit_reasoning(reasoning[:tag_index] if has_partial_close_tag else reasoning)
        if close_tag:
            self._state = "whitespace"
            self.feed_text(remainder)

    def _skip_leading_whitespace(self, delta: str) -> None:
        if text := delta.lstrip():
            self._state = "text"
            self.feed_text(text)
