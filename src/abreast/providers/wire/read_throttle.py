"""Feeds response bytes to a stream reader, and throttles socket reads under load.

A socket read, a task wake-up and a write to a client cost the same for one token as for several.
With more than `_THROTTLE_THRESHOLD` streams, each socket is therefore paused briefly between reads.
A stream is never paused before its first token.
"""

import asyncio
import time

import aiohttp

from abreast.providers.wire.reader import EventStreamReader
from abreast.providers.wire.socket_timer import ArrivalSlot

_THROTTLE_THRESHOLD = 64
# The pause is proportional to the stream count, which keeps the total read rate about constant.
_TARGET_READS_PER_SECOND = 2500
_MAX_PAUSE_SECONDS = 0.1
# Streams paused within this window resume together, so a client gets its chats in one write. A
# single timer for all streams would delay first tokens behind one large batch.
_BATCH_WINDOW_SECONDS = 0.003
# No pause follows a read of this size: the stream would fill its buffer and be slowed down.
_THROTTLE_BYPASS_BYTES = 32_768


class _ReadThrottle:
    def __init__(self) -> None:
        self._stream_count = 0
        self._paused_batch: list[asyncio.Transport] = []
        self._batch_deadline = 0.0

    async def read_response(
        self, response: aiohttp.ClientResponse, reader: EventStreamReader, arrivals: ArrivalSlot
    ) -> None:
        """Feed the body of `response` to `reader` until the stream ends or the connection fails."""
        exchange, content = reader.exchange, response.content
        arrivals.content = content
        if not content.total_bytes:
            exchange.record_read(arrivals.take_arrival())  # This read held only the headers.
        self._stream_count += 1
        try:
            while not reader.closed and (chunk := await content.readany()):
                exchange.record_read(arrivals.take_arrival() or exchange.last_read)
                if self._stream_count <= _THROTTLE_THRESHOLD or not exchange.has_output:
                    reader.feed_bytes(chunk)
                    continue
                reader.feed_batch(chunk)
                # A fully received response has already released its connection.
                if (
                    not reader.finished
                    and len(chunk) < _THROTTLE_BYPASS_BYTES
                    and response.connection
                ):
                    self._pause_transport(response.connection.transport)
                    arrivals.was_paused = True
        except aiohttp.ClientError as error:
            error.__traceback__ = None  # `content` keeps the error, so its frames form a cycle.
            # No public method returns the data buffered before a connection error. The reader
            # determines whether the answer is complete.
            exchange.record_read(arrivals.take_arrival() or exchange.last_read)
            reader.feed_bytes(content._read_nowait(-1))
        finally:
            self._stream_count -= 1
            arrivals.content = None
        reader.feed_bytes(b"\n")

    def _pause_transport(self, transport: asyncio.Transport | None) -> None:
        if transport is None or transport.is_closing():
            return
        if (now := time.monotonic()) > self._batch_deadline:
            self._paused_batch, self._batch_deadline = [], now + _BATCH_WINDOW_SECONDS
            pause_seconds = min(self._stream_count / _TARGET_READS_PER_SECOND, _MAX_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(
                pause_seconds, _resume_transports, self._paused_batch
            )
        transport.pause_reading()
        self._paused_batch.append(transport)


def _resume_transports(transports: list[asyncio.Transport]) -> None:
    for transport in transports:
        if not transport.is_closing():
            transport.resume_reading()


read_response = _ReadThrottle().read_response
