"""Compliance with GitHub's rate limits. GitHub may ban a client that ignores them."""

import asyncio
import math
import time

import httpx2

from abreast.tools.plugin import ToolError

_MAX_WAIT_SECONDS = 5
_DEFAULT_WAIT_SECONDS = 60
_WRITE_INTERVAL_SECONDS = 1


class GitHubRateLimiter:
    """Tracks the `search` and `core` quotas, and the secondary limit that applies to both."""

    def __init__(self, hint: str) -> None:
        self._hint = hint
        self._reset_times = {"search": 0.0, "core": 0.0}
        self._secondary_reset_at = self._next_write_at = 0.0

    async def wait_for_quota(self, quota: str, *, is_write: bool) -> None:
        """Wait until a request is allowed under `quota` and the minimum interval between writes.

        Raises `ToolError` if the rate limit resets more than `_MAX_WAIT_SECONDS` from now.
        """
        while (wait_seconds := self._get_wait_seconds(quota)) > 0 or (
            is_write and self._next_write_at > time.time()
        ):
            if wait_seconds > _MAX_WAIT_SECONDS:
                raise self.build_error(quota)
            await asyncio.sleep(
                wait_seconds if wait_seconds > 0 else self._next_write_at - time.time()
            )
        if is_write:
            self._next_write_at = time.time() + _WRITE_INTERVAL_SECONDS

    def record_response(self, quota: str, response: httpx2.Response) -> bool:
        """Update the reset times from `response`, and return whether it was rate limited."""
        reset_at = _parse_integer_header(response, "x-ratelimit-reset")
        is_exhausted = (
            _parse_integer_header(response, "x-ratelimit-remaining") == 0 and reset_at is not None
        )
        if is_exhausted and reset_at:
            self._reset_times[quota] = reset_at
        if response.status_code not in (403, 429):
            return False
        if (wait_seconds := _parse_integer_header(response, "retry-after")) is None:
            if is_exhausted:
                return True
            if response.status_code == 403 and "rate limit" not in response.text.lower():
                return False
            wait_seconds = _DEFAULT_WAIT_SECONDS
        self._secondary_reset_at = max(self._secondary_reset_at, time.time() + wait_seconds)
        return True

    def build_error(self, quota: str) -> ToolError:
        """Build the error that says which limit was reached and when to retry."""
        wait_seconds = max(1, math.ceil(self._get_wait_seconds(quota)))
        wait_text = (
            f"{wait_seconds} s" if wait_seconds < 120 else f"{math.ceil(wait_seconds / 60)} minutes"
        )
        if self._secondary_reset_at > self._reset_times[quota]:
            cause, hint = "GitHub asks for a pause (a secondary rate limit)", ""
        else:
            quota_suffix = " for searches" if quota == "search" else ""
            cause, hint = f"GitHub's rate limit{quota_suffix} is used up", self._hint
        return ToolError(f"{cause}, so nothing was done. Try again in {wait_text}. {hint}".strip())

    def _get_wait_seconds(self, quota: str) -> float:
        return max(self._reset_times[quota], self._secondary_reset_at) - time.time()


def _parse_integer_header(response: httpx2.Response, header: str) -> int | None:
    value = response.headers.get(header, "")
    return int(value) if value.isdecimal() else None
