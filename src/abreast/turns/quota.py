"""Per-user limits on prompts per minute and on concurrently streaming answers."""

import asyncio
from contextlib import suppress
from uuid import UUID
from weakref import WeakValueDictionary

from abreast.auth.users import OWNER
from abreast.core.config import Config
from abreast.core.errors import InvalidInputError, TooManyRequestsError
from abreast.core.rate_limits import MinuteRateLimiter, compute_retry_seconds
from abreast.db.pool import Connection
from abreast.live.log import LiveLog

_VALKEY_TIMEOUT_SECONDS = 2
# The retry delay is fixed, because the end of a running answer cannot be predicted.
_STREAMS_RETRY_SECONDS = 5


class UserQuota:
    def __init__(self, config: Config, live_log: LiveLog) -> None:
        self._prompts_per_minute = config.prompts_per_minute
        self._max_streams = config.streams_per_user
        self._live_log = live_log
        self._local_limiter = MinuteRateLimiter(config.prompts_per_minute)
        self._experiment_semaphores: WeakValueDictionary[UUID, asyncio.Semaphore] = (
            WeakValueDictionary()
        )

    def get_experiment_stream_limit(self, user_id: UUID) -> int | None:
        """Return the limit on a user's experiments (half the user's), or None if unlimited."""
        return max(1, self._max_streams // 2) if self._max_streams and user_id != OWNER.id else None

    def get_experiment_semaphore(self, user_id: UUID) -> asyncio.Semaphore | None:
        """Return this process's semaphore for that limit. Reservations enforce it across nodes."""
        if limit := self.get_experiment_stream_limit(user_id):
            return self._experiment_semaphores.setdefault(user_id, asyncio.Semaphore(limit))
        return None

    def has_prompt_limit(self, user_id: UUID) -> bool:
        return bool(self._prompts_per_minute) and user_id != OWNER.id

    async def admit_prompt(self, db: Connection, user_id: UUID, answer_count: int) -> None:
        """Count a prompt against the user's limits, or raise if it would exceed one.

        Call this after all other validation, so that a prompt rejected for another reason is not
        counted.
        """
        if user_id == OWNER.id:
            return
        if self._max_streams:
            await self._check_stream_limit(db, answer_count)
        if self._prompts_per_minute:
            await self._enforce_prompt_rate_limit(str(user_id))

    async def admit_experiment_prompt(self, user_id: UUID) -> None:
        """Count a turn against the separate per-minute allowance of the user's experiments."""
        if self.has_prompt_limit(user_id):
            await self._enforce_prompt_rate_limit(f"{user_id} experiments")

    async def _check_stream_limit(self, db: Connection, answer_count: int) -> None:
        limit_message = f"Each user may have {self._max_streams} answers streaming at once"
        if answer_count > self._max_streams:
            raise InvalidInputError(
                f"{limit_message}, and this prompt goes to {answer_count} chats. Mute some."
            )
        running_count = await db.fetchval("select abreast.count_streams()")
        if running_count + answer_count > self._max_streams:
            raise TooManyRequestsError(
                f"{limit_message}, and you have {running_count}. "
                "Wait for some to end, or stop them.",
                _STREAMS_RETRY_SECONDS,
            )

    async def _enforce_prompt_rate_limit(self, key: str) -> None:
        if (reset_time := await self._acquire_rate_limit(key)) is not None:
            retry_after_seconds = compute_retry_seconds(reset_time)
            raise TooManyRequestsError(
                f"Each user may send {self._prompts_per_minute} prompts a minute. "
                f"Try again in {retry_after_seconds} s.",
                retry_after_seconds,
            )

    async def _acquire_rate_limit(self, key: str) -> float | None:
        """Count a prompt for `key` and return None, or return the reset time if at the limit.

        Without Valkey, each node keeps its own count.
        """
        if shared_storage := self._live_log.get_rate_limit_storage():
            from limits import RateLimitItemPerMinute
            from limits.aio.strategies import MovingWindowRateLimiter
            from limits.errors import StorageError

            limiter, rate = (
                MovingWindowRateLimiter(shared_storage),
                RateLimitItemPerMinute(self._prompts_per_minute),
            )
            with suppress(StorageError, TimeoutError):
                async with asyncio.timeout(_VALKEY_TIMEOUT_SECONDS):
                    if await limiter.hit(rate, key):
                        return None
                    return (await limiter.get_window_stats(rate, key)).reset_time
        return self._local_limiter.count_event(key)
