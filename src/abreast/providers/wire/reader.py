"""Parses a streamed response in either format: server-sent events or newline-delimited JSON."""

import json
from abc import ABC, abstractmethod
from typing import Any

from abreast.core import limits
from abreast.providers.exchange import Exchange

JsonObject = dict[str, Any]

# Unlike faster parsers, this one accepts lone surrogates and unescaped control characters.
_decode_json = json.JSONDecoder(strict=False).raw_decode
_MAX_EVENT_BYTES = 32 * limits.MEGABYTE


class StreamError(Exception):
    """The stream reported an error or is malformed. `body` is the error event or a description."""

    def __init__(self, body: object) -> None:
        self.body = body


class EventStreamReader(ABC):
    """Emits deltas to the exchange as they arrive, and keeps other data for Pydantic AI."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.has_started = False
        self.finished = False
        """Whether the provider has marked the answer as complete."""
        self.closed = False
        """Whether the stream's final event has arrived. Later events are ignored."""
        self._line_buffer = bytearray()
        self._incomplete_json = ""
        self._is_first_token_last = False

    @abstractmethod
    def handle_event(self, event: JsonObject) -> None:
        """Emit the deltas in `event`, and set `finished` or `closed` if it ends the answer."""

    def flush_text(self) -> None:  # noqa: B027 - most readers buffer no text
        """Emit any text that the reader has buffered."""

    def feed_batch(self, chunk: bytes) -> None:
        """Parse `chunk` like `feed_bytes`, but emit the text of all its events as one delta."""
        self.exchange.start_text_buffer()
        try:
            merged_chunk = chunk if self._line_buffer else self.merge_text_events(chunk)
            if merged_chunk is not chunk:
                self.exchange.answer_span.chunk_count += chunk.count(b"\n\n") - 1
            self.feed_bytes(merged_chunk)
        finally:
            self.exchange.flush_text_buffer()

    def merge_text_events(self, events: bytes) -> bytes:
        """Return equivalent `events` that are faster to parse. The default is to change nothing."""
        return events

    def feed_bytes(self, chunk: bytes) -> None:
        """Parse the complete lines in `chunk`, and buffer a trailing partial line."""
        self._is_first_token_last = False
        *lines, partial_line = chunk.split(b"\n")
        if self._line_buffer and lines:
            lines[0] = bytes(self._line_buffer) + lines[0]
            self._line_buffer.clear()
        if partial_line:
            self._line_buffer += partial_line
        for line in lines:
            if line.startswith(b"data:"):
                self._parse_event(line[5:].strip())
            elif line.startswith(b"{"):
                self._parse_event(line)
            elif self._incomplete_json and not line.strip():
                raise StreamError(f"an event that is not JSON: {self._incomplete_json[:200]}")
        if self._is_first_token_last and not self._line_buffer and self.exchange.has_output:
            self.exchange.confirm_first_token()
        if len(self._line_buffer) > _MAX_EVENT_BYTES:
            raise StreamError("an event of more than 32 MB")

    def _parse_event(self, data: bytes) -> None:
        if self.closed:
            return
        self._is_first_token_last = not self.exchange.has_output
        text = self._incomplete_json + data.decode(errors="replace")
        if not text.startswith("{"):  # Some keep-alives are sent as `data:` lines.
            if text == "[DONE]":
                self.finished = self.closed = True
            return
        try:
            event, _ = _decode_json(text)
        except ValueError, RecursionError:
            # An event may continue on the next line. The limits bound the cost of reparsing.
            self._incomplete_json = text + "\n"
            if text.count("\n") > 500 or len(text) > limits.MEGABYTE:
                raise StreamError(f"an event that is not JSON: {text[:200]}") from None
            return
        self._incomplete_json, self.has_started = "", True
        if event.get("error"):
            raise StreamError(event)
        try:
            self.handle_event(event)
        except AttributeError, LookupError, TypeError:
            raise StreamError(f"an event of an unknown shape: {text[:200]}") from None
