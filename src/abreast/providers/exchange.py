"""The state of one provider request and its streamed response.

Text deltas are timed on arrival and passed directly to the listener. Pydantic AI has a cost per
chunk, so it receives only the complete response, with the chunks merged.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from pydantic_ai.profiles import ModelProfile

from abreast.core import limits
from abreast.core.text import StreamSanitizer
from abreast.providers.large_payloads import LargePayloadStore
from abreast.providers.models import Phase, SentRequest, Settings
from abreast.providers.plugin import ProviderError
from abreast.providers.timing import Arrival, TimeRange, get_stall_monitor

_MAX_CHECKPOINT_RANGE_SECONDS = 0.01
# A keep-alive connection retains the context of its first request, so the variable holds a list
# that is emptied when the request ends.
_current_exchange: ContextVar[list[Exchange]] = ContextVar("exchange")


def get_current_exchange() -> Exchange:
    return _current_exchange.get()[0]


class StreamListener(Protocol):
    """Receives an answer's text deltas, reasoning deltas and phase changes."""

    def on_text(self, delta: str) -> None: ...
    def on_reasoning(self, delta: str) -> None: ...
    def on_phase(self, phase: Phase) -> None: ...


class DryRunError(Exception):
    """Aborts a dry run at the point where its request would be sent."""


class OutputSpan:
    """The arrivals and sizes of one type of output: reasoning or answer."""

    def __init__(self, initial_read: Arrival) -> None:
        self.first_read = self.last_read = initial_read
        self.first_token: TimeRange = initial_read
        self.checkpoint_read, self.checkpoint_size = initial_read, 0
        """The latest precisely timed read before `last_read`, and the characters up to its end."""
        self.character_count = self.first_read_size = 0
        self.chunk_count = self.first_read_chunk_count = 0
        """The number of deltas that the provider sent, however they were merged."""

    def record_chunk(self, size: int, read: Arrival) -> None:
        if not self.character_count:
            self.first_read, self.first_token = read, read.widen_to_first_byte()
        if read is not (last_read := self.last_read):
            if last_read.latest - last_read.earliest <= _MAX_CHECKPOINT_RANGE_SECONDS:
                self.checkpoint_read, self.checkpoint_size = last_read, self.character_count
            self.last_read = read
        if read is self.first_read:
            self.first_read_size += size
            self.first_read_chunk_count += 1
        self.character_count += size
        self.chunk_count += 1


class Exchange:
    """Records the timing and output of one request, and forwards its deltas to the listener."""

    def __init__(
        self, settings: Settings, context_window: int | None, listener: StreamListener | None
    ) -> None:
        """Create the exchange. If `listener` is None, it is a dry run, which sends nothing."""
        self.settings = settings
        self.context_window = context_window
        self.is_dry_run = listener is None
        self.request: SentRequest | None = None
        self.large_payloads = LargePayloadStore()
        self.streams_directly = False
        """Whether a stream reader emits the deltas, so Pydantic AI's events are not relayed."""
        self.failure: ProviderError | None = None
        """The transport's original error, saved because each SDK wraps exceptions differently."""
        self.not_applied: dict[str, str] = {}
        self.profile: ModelProfile = {}
        self.cost_usd: float | None = None
        self.load_seconds = 0.0
        """The time after the request that the provider reports it spent loading the model."""
        now = time.monotonic()
        self.sent, self.last_read = TimeRange(now, now), Arrival(now, now, now)
        self.has_response = False
        """Whether the provider has begun a successful response."""
        self.ended: TimeRange | None = None
        self.reasoning_span = OutputSpan(self.last_read)
        self.answer_span = OutputSpan(self.last_read)
        self.reasoning_deltas: list[str] = []
        self.text_deltas: list[str] = []
        self._listener = listener
        self._text_buffer: list[str] | None = None
        self._reasoning_sanitizer, self._text_sanitizer = StreamSanitizer(), StreamSanitizer()

    @contextmanager
    def set_current(self) -> Iterator[None]:
        """Make `get_current_exchange` return this exchange inside the block, and detect stalls."""
        token = _current_exchange.set(reference := [self])
        try:
            with get_stall_monitor():
                yield
        finally:
            reference.clear()
            _current_exchange.reset(token)

    def record_request(self, url: str | None, body: object) -> None:
        """Start the timer just before the request is sent.

        In a dry run, store `url` and `body` in `request` and raise `DryRunError` instead.
        """
        self.streams_directly = True
        if self.is_dry_run:
            self.request = SentRequest(url=url, body=body)
            raise DryRunError
        now = time.monotonic()
        self.sent = TimeRange(now, now)

    def record_read(self, arrival: Arrival | None = None) -> None:
        """Record a read from the provider, before parsing it. `arrival` defaults to an estimate."""
        self.last_read = arrival or get_stall_monitor().estimate_arrival()
        self.has_response = True

    def confirm_first_token(self) -> None:
        """Record that the first token was the last event of its read, which narrows its time."""
        for span in self.reasoning_span, self.answer_span:
            span.first_token = span.first_read

    def start_text_buffer(self) -> None:
        """Buffer text deltas until `flush_text_buffer` emits them as one."""
        self._text_buffer = []

    def flush_text_buffer(self) -> None:
        buffered_deltas, self._text_buffer = self._text_buffer, None
        if buffered_deltas:
            self.answer_span.chunk_count += len(buffered_deltas) - 1
            self.emit_text("".join(buffered_deltas))

    def emit_text(self, delta: str) -> None:
        if self._text_buffer is not None:
            self._text_buffer.append(delta)
            return
        self.record_output(len(delta))
        if self._listener and (delta := self._text_sanitizer.sanitize_chunk(delta)):
            self.text_deltas.append(delta)
            self._listener.on_text(delta)

    def emit_reasoning(self, delta: str) -> None:
        if delta and self._text_buffer:
            self.flush_text_buffer()
        self.record_output(len(delta), self.reasoning_span)
        if self._listener and (delta := self._reasoning_sanitizer.sanitize_chunk(delta)):
            self.reasoning_deltas.append(delta)
            self._listener.on_reasoning(delta)

    def record_output(self, size: int, span: OutputSpan | None = None) -> None:
        """Add `size` characters to `span` (default: `answer_span`), and enforce the size limit.

        Call this directly for output that is not streamed to the listener, such as tool call
        arguments.
        """
        if size:
            span = span or self.answer_span
            span.record_chunk(size, self.last_read)
            if span.character_count > limits.ANSWER_CHARACTERS:
                raise ProviderError(
                    f"The answer exceeded {limits.ANSWER_CHARACTERS:,} characters and was "
                    "truncated. Set max_tokens for this pane."
                )

    @property
    def has_output(self) -> bool:
        return bool(self.answer_span.character_count or self.reasoning_span.character_count)

    @property
    def last_activity_at(self) -> float:
        """Return the monotonic time of the request or its latest output.

        Keep-alives do not count, because a provider can send them indefinitely.
        """
        return max(
            self.sent.latest,
            self.reasoning_span.last_read.latest,
            self.answer_span.last_read.latest,
        )

    def finish_output(self, *, is_complete: bool = False) -> None:
        """Record the end time and flush the sanitizers. Later calls have no effect.

        A complete answer ended with its last read. A failed or cancelled one ends now.
        """
        if self.ended is None:
            now = time.monotonic()
            self.ended = self.last_read if is_complete else TimeRange(now, now)
            if remainder := self._reasoning_sanitizer.flush_pending():
                self.emit_reasoning(remainder)
            if remainder := self._text_sanitizer.flush_pending():
                self.emit_text(remainder)
