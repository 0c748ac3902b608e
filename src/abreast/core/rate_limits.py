"""An in-process rate limiter with a sliding window of one minute."""

import math
import time
from collections import defaultdict, deque


class MinuteRateLimiter:
    """Allows `max_count` events a minute for each key.

    The in-memory storage of `limits` is not used, because it dispatches to a thread on every event.
    """

    def __init__(self, max_count: int) -> None:
        self._max_count = max_count
        self._expiry_times: defaultdict[str, deque[float]] = defaultdict(deque)

    def count_event(self, key: str) -> float | None:
        """Count an event for `key` and return None, or return the reset time if at the limit."""
        expiry_times, now = self._expiry_times[key], time.time()
        while expiry_times and expiry_times[0] <= now:
            expiry_times.popleft()
        if len(expiry_times) >= self._max_count:
            return expiry_times[0]
        expiry_times.append(now + 60)
        return None


def compute_retry_seconds(reset_time: float) -> int:
    return max(1, math.ceil(reset_time - time.time()))
