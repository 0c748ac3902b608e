"""Bounds the time at which a provider's data arrived, however late this process reads it.

A busy event loop or a throttled socket delays a read. Each time is therefore a range, and a
measurement whose range exceeds the tolerance is None. All times are from `time.monotonic`.
"""

import asyncio
import time
from dataclasses import dataclass
from weakref import WeakKeyDictionary

RELATIVE_TOLERANCE = 0.03
_ABSOLUTE_TOLERANCE_SECONDS = 0.01
_TICK_SECONDS = 0.002
# Timers have a resolution of 1 ms. A longer gap between two ticks is a stall.
_MAX_TICK_GAP_SECONDS = _TICK_SECONDS + 0.0015


@dataclass(slots=True)
class TimeRange:
    """The bounds of the time of an event."""

    earliest: float
    latest: float

    @property
    def midpoint(self) -> float:
        return (self.earliest + self.latest) / 2

    @property
    def error(self) -> float:
        """Return the largest possible distance between `midpoint` and the true time."""
        return (self.latest - self.earliest) / 2


@dataclass(slots=True)
class Arrival(TimeRange):
    """The arrival time of the last byte of one read."""

    first_byte_earliest: float

    def widen_to_first_byte(self) -> TimeRange:
        """Return the range in which all bytes of the read arrived."""
        return TimeRange(self.first_byte_earliest, self.latest)


def measure_milliseconds(
    start: TimeRange, end: TimeRange, excluded_seconds: float = 0
) -> float | None:
    """Return the time from `start` to `end`, or None if it may be off by both 10 ms and 3%."""
    shortest = max(0, end.earliest - start.latest - excluded_seconds)
    longest = max(0, end.latest - start.earliest - excluded_seconds)
    if (longest - shortest) / 2 > max(_ABSOLUTE_TOLERANCE_SECONDS, RELATIVE_TOLERANCE * shortest):
        return None
    return (shortest + longest) / 2 * 1000


class StallMonitor:
    """Detects stalls of the event loop with a periodic timer, inside a `with` block.

    The loop polls its sockets between any two ticks, so the ticks bound how long data lay unread.
    """

    def __init__(self) -> None:
        self._user_count = 0
        self._is_running = False
        self._ticks = (0.0, 0.0, 0.0)
        """The times of the last three ticks, newest first."""

    def __enter__(self) -> None:
        self._user_count += 1
        if not self._is_running:
            now = time.monotonic()
            self._is_running, self._ticks = True, (now, now, now)
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._record_tick)

    def __exit__(self, *_: object) -> None:
        self._user_count -= 1

    def get_earliest_arrival(self, now: float) -> float:
        """Return the earliest arrival time of the data that a protocol callback receives `now`."""
        last_tick, previous_tick, _ = self._ticks
        is_stalled = (
            now - last_tick > _MAX_TICK_GAP_SECONDS
            or last_tick - previous_tick > _MAX_TICK_GAP_SECONDS
        )
        return previous_tick if is_stalled else now

    def estimate_arrival(self) -> Arrival:
        """Return the arrival of the data that just woke a task, one iteration after its poll."""
        now, (_, previous_tick, oldest_tick) = time.monotonic(), self._ticks
        is_stalled = (
            self.get_earliest_arrival(now) < now
            or previous_tick - oldest_tick > _MAX_TICK_GAP_SECONDS
        )
        earliest = oldest_tick if is_stalled else now
        return Arrival(earliest, now, earliest)

    def _record_tick(self) -> None:
        self._ticks = (time.monotonic(), *self._ticks[:2])
        self._is_running = self._user_count > 0
        if self._is_running:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._record_tick)


_monitors: WeakKeyDictionary[asyncio.AbstractEventLoop, StallMonitor] = WeakKeyDictionary()


def get_stall_monitor() -> StallMonitor:
    loop = asyncio.get_running_loop()
    return _monitors.get(loop) or _monitors.setdefault(loop, StallMonitor())
