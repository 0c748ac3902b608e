"""Times a request's last write and each read of its response, at the socket.

After a stall or a pause, Linux's `TCP_INFO` gives the true times, to one kernel tick. On other
systems the ranges stay wide, so more measurements are None.
"""

import asyncio
import socket
import struct
import sys
import time
from typing import Any, Self, override

import aiohttp

from abreast.providers.timing import Arrival, TimeRange, get_stall_monitor

# `struct tcp_info`: tcpi_last_data_sent and tcpi_last_data_recv in ms, and tcpi_bytes_received.
_TCP_INFO_FIELDS = struct.Struct("44xI4xI72xQ")
# A throttled stream is queried at its end, and whenever its age has grown by this factor.
_QUERY_INTERVAL_GROWTH = 1.3
_CLOCK_MONOTONIC_COARSE = 6  # Its resolution is the kernel's tick.
if sys.platform == "linux":
    import fcntl
    import termios

    _KERNEL_TICK_SECONDS = time.clock_getres(_CLOCK_MONOTONIC_COARSE)


class _BorrowedSocket(socket.socket):
    """A transport's descriptor, never closed. uvloop's own wrapper creates a socket per call."""

    def __del__(self) -> None:
        self.detach()


class SocketTimer(asyncio.Protocol):
    """Wraps the HTTP protocol of one connection, and records when data is sent and received."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._protocol: Any = transport.get_protocol()
        transport_socket = transport.get_extra_info("socket")
        self._socket = transport_socket and _BorrowedSocket(fileno=transport_socket.fileno())
        self._stall_monitor = get_stall_monitor()
        self._unconfirmed_write: TimeRange | None = None
        self._last_read_at = 0.0
        self._arrivals = ArrivalSlot()

    @classmethod
    def attach_timer(cls, transport: asyncio.Transport) -> Self:
        """Return the timer of `transport`, and install it on the connection's first request."""
        if not isinstance(timer := transport.get_protocol(), cls):
            transport.set_protocol(timer := cls(transport))
        return timer

    def record_write(self, arrivals: ArrivalSlot) -> TimeRange:
        """Return the send time of the data that is written next, and time reads into `arrivals`.

        The event loop may defer a write to the end of its iteration, so the result's bounds are
        updated in place.
        """
        now = self._last_read_at = time.monotonic()
        self._arrivals = arrivals
        sent = self._unconfirmed_write = TimeRange(now, now)
        asyncio.get_running_loop().call_soon(self._record_flush, sent)
        return sent

    @override
    def data_received(self, data: bytes) -> None:
        now, earliest, slot = time.monotonic(), self._last_read_at, self._arrivals
        was_paused, slot.was_paused = slot.was_paused, False
        if not was_paused:
            earliest = max(earliest, self._stall_monitor.get_earliest_arrival(now))
            if not slot.next_query_at:
                slot.throttled_since = now
        first_byte_earliest = slot.arrival.first_byte_earliest if slot.arrival else earliest
        arrival = slot.arrival = Arrival(earliest, now, first_byte_earliest)
        sent, self._unconfirmed_write, self._last_read_at = self._unconfirmed_write, None, now
        self._protocol.data_received(data)
        if not was_paused:
            if sent and sent.earliest == sent.latest:  # `_record_flush` has not run yet.
                sent.latest = now
            if sent or earliest < now:
                self._apply_kernel_times(arrival, sent)
        elif now >= slot.next_query_at or (slot.content and slot.content.is_eof()):
            age = now - slot.throttled_since
            slot.next_query_at = slot.throttled_since + age * _QUERY_INTERVAL_GROWTH
            self._apply_kernel_times(arrival, None)

    @override
    def eof_received(self) -> Any:
        return self._protocol.eof_received()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)

    @override
    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    @override
    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def _record_flush(self, sent: TimeRange) -> None:
        if sent is self._unconfirmed_write:
            sent.latest = time.monotonic()

    def _apply_kernel_times(self, received: TimeRange, sent: TimeRange | None) -> None:
        if sys.platform != "linux" or self._socket is None:
            return
        queried_at = time.monotonic()
        try:
            sent_ms_ago, received_ms_ago, received_bytes = _TCP_INFO_FIELDS.unpack(
                self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO_FIELDS.size)
            )
            has_unread_data = any(fcntl.ioctl(self._socket, termios.FIONREAD, bytes(4)))
        except OSError, struct.error:
            return
        if not received_bytes:  # An emulated kernel leaves these fields zero.
            return
        kernel_now = TimeRange(
            queried_at - _KERNEL_TICK_SECONDS, time.monotonic() + _KERNEL_TICK_SECONDS
        )
        if not has_unread_data:  # Otherwise the kernel's time is that of later data.
            _narrow_range(received, kernel_now, received_ms_ago)
        if sent:
            if kernel_now.earliest - sent_ms_ago / 1000 > sent.latest:
                sent.latest = received.latest  # The end of a large body waited in a buffer.
            _narrow_range(sent, kernel_now, sent_ms_ago)


def _narrow_range(time_range: TimeRange, kernel_now: TimeRange, milliseconds_ago: int) -> None:
    """Intersect `time_range` with the time that the kernel reports, unless they are disjoint."""
    earliest = max(time_range.earliest, kernel_now.earliest - milliseconds_ago / 1000)
    latest = min(time_range.latest, kernel_now.latest - milliseconds_ago / 1000)
    if earliest <= latest:
        time_range.earliest, time_range.latest = earliest, latest


class ArrivalSlot:
    """Holds the arrival of one response's unread data. It outlives the use of the connection."""

    arrival: Arrival | None = None
    content: aiohttp.StreamReader | None = None
    was_paused = False
    """Whether reading was paused after the last read. The caller that pauses it sets this."""
    throttled_since = next_query_at = 0.0

    def take_arrival(self) -> Arrival | None:
        arrival, self.arrival = self.arrival, None
        return arrival
