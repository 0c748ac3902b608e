"""Adapts the concurrency and rate of background requests to what a provider accepts.

There is no limit until a request is throttled. The limit then falls to the number of requests still
in flight, which may be zero, and each success raises it. Requests that wait are also admitted one
at a time as probes, at an interval that grows with each throttled probe and shrinks with each
success. That finds a concurrency limit, a rate limit and the end of an outage alike.
"""

import asyncio
import math
from dataclasses import dataclass
from uuid import UUID

from abreast.providers.fair_queue import FairQueue

_MIN_PROBE_SECONDS, _MAX_PROBE_SECONDS = 0.25, 8
# Slow growth keeps the time that is lost after the end of a rate limit's window short.
_PROBE_INTERVAL_GROWTH, _PROBE_INTERVAL_DECAY = 1.25, 0.9


@dataclass(frozen=True, slots=True)
class Permit:
    """The admission of one request."""

    is_probe: bool


_REGULAR_PERMIT, _PROBE_PERMIT = Permit(is_probe=False), Permit(is_probe=True)


class AdaptiveLimiter:
    """Admits the background requests to one model, fairly. Times are the event loop's."""

    def __init__(self) -> None:
        self.last_success_at = -math.inf
        self._limit = math.inf
        self._known_capacity = 0
        """The most requests in flight that the provider accepted when it last throttled."""
        self._is_throttled = False
        self._probe_seconds = _MIN_PROBE_SECONDS
        self._next_probe_at = self._paused_until = -math.inf
        self._queue: FairQueue[Permit] = FairQueue(self._admit_waiters)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_saturated(self) -> bool:
        """Return whether `acquire_permit` may have to wait."""
        return (
            self._queue.has_waiters()
            or self._queue.held_count + 1 > self._limit
            or self._paused_until > asyncio.get_running_loop().time()
        )

    async def acquire_permit(self, user_id: UUID | None) -> Permit:
        """Wait until a request may be sent. The caller must call `release_permit` afterwards."""
        if self.is_saturated:
            return await self._queue.wait_for_slot(user_id)
        self._queue.take_slot(user_id)
        return _REGULAR_PERMIT

    def release_permit(self, user_id: UUID | None) -> None:
        self._queue.release_slot(user_id)

    def record_success(self) -> None:
        """Raise the limit: by one up to the known capacity, and then by one for each round."""
        self.last_success_at, self._is_throttled = asyncio.get_running_loop().time(), False
        if self._limit < math.inf:
            self._limit += 1 if self._limit < self._known_capacity else 1 / max(1, self._limit)
            self._probe_seconds = max(
                _MIN_PROBE_SECONDS, self._probe_seconds * _PROBE_INTERVAL_DECAY
            )

    def record_throttling(self, permit: Permit, retry_after_seconds: float = 0) -> None:
        """Lower the limit after a rate limit or an outage, while `permit` is still held."""
        now, accepted_count = asyncio.get_running_loop().time(), self._queue.held_count - 1
        if not self._is_throttled:
            self._is_throttled, self._known_capacity = True, accepted_count
        self._limit = min(self._limit, accepted_count)
        if permit.is_probe:
            self._probe_seconds = min(
                _MAX_PROBE_SECONDS, self._probe_seconds * _PROBE_INTERVAL_GROWTH
            )
        self._paused_until = max(self._paused_until, now + retry_after_seconds)
        self._next_probe_at = now + (retry_after_seconds or self._probe_seconds)

    def reset_limit(self) -> None:
        """Remove the limit, so that the next requests do not inherit an abandoned backoff."""
        self._limit, self._probe_seconds = math.inf, _MIN_PROBE_SECONDS
        self._is_throttled = False

    def _admit_waiters(self) -> None:
        """Admit as many waiters as the limit allows and any due probe, and schedule the next."""
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._queue.has_waiters():
            now, is_probe = loop.time(), self._queue.held_count + 1 > self._limit
            admit_at = max(self._paused_until, self._next_probe_at if is_probe else now)
            if admit_at > now:
                self._timer = loop.call_at(admit_at, self._admit_waiters)
                return
            self._queue.admit_next(_PROBE_PERMIT if is_probe else _REGULAR_PERMIT)
            if is_probe:
                self._limit, self._next_probe_at = self._queue.held_count, now + self._probe_seconds
