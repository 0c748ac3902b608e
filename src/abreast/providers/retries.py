"""The policies that decide when a request is sent again after a transient error."""

import asyncio
import math
import random
from uuid import UUID

from abreast.providers.adaptive_limiter import AdaptiveLimiter, Permit
from abreast.providers.failures import (
    ConnectionFailedError,
    ProviderUnavailableError,
    RetryableProviderError,
)
from abreast.providers.plugin import Provider

_MAX_CHAT_RETRIES = 3
_MAX_CHAT_DELAY_SECONDS = 60
# A provider that has never answered and refuses connections is more likely misconfigured than down.
_FIRST_CONNECTION_TIMEOUT_SECONDS = 5


class ChatRetries:
    """Retries a few times with short delays, because a user is waiting."""

    must_wait = False
    """Whether `begin_attempt` may block."""

    def __init__(self) -> None:
        self._retry_count = 0

    async def begin_attempt(self) -> None:
        """Wait until an attempt may start. `end_attempt` must follow."""

    def end_attempt(self, *, succeeded: bool) -> None:
        """Release what `begin_attempt` acquired."""

    def handle_error(self, error: RetryableProviderError) -> float:
        """Return the seconds to sleep before the next attempt, or raise the final error."""
        backoff_seconds = 2.0**self._retry_count * random.uniform(0.4, 0.6)  # noqa: S311
        delay_seconds = error.retry_after_seconds or backoff_seconds
        if (
            isinstance(error, ConnectionFailedError)
            or self._retry_count == _MAX_CHAT_RETRIES
            or delay_seconds > _MAX_CHAT_DELAY_SECONDS
        ):
            raise error
        self._retry_count += 1
        return delay_seconds


class BackgroundRetries:
    """Retries at the pace of the model's `AdaptiveLimiter`. The methods are `ChatRetries`'.

    It gives up when no request to the model has succeeded for the provider's `timeout`.
    """

    _permit: Permit

    def __init__(self, provider: Provider, model_id: str, user_id: UUID | None) -> None:
        self._provider = provider
        self._user_id = user_id
        self._limiter: AdaptiveLimiter = provider.adaptive_limiters[model_id]
        self._created_at = asyncio.get_running_loop().time()

    @property
    def must_wait(self) -> bool:
        return self._limiter.is_saturated

    async def begin_attempt(self) -> None:
        self._permit = await self._limiter.acquire_permit(self._user_id)

    def end_attempt(self, *, succeeded: bool) -> None:
        if succeeded:
            self._limiter.record_success()
        self._limiter.release_permit(self._user_id)

    def handle_error(self, error: RetryableProviderError) -> float:
        last_success_at, timeout = self._limiter.last_success_at, self._provider.config.timeout
        if isinstance(error, ConnectionFailedError) and last_success_at == -math.inf:
            timeout = min(timeout, _FIRST_CONNECTION_TIMEOUT_SECONDS)
        outage_seconds = asyncio.get_running_loop().time() - max(self._created_at, last_success_at)
        retry_after_seconds = error.retry_after_seconds or 0
        if outage_seconds + retry_after_seconds > timeout:
            self._limiter.reset_limit()  # The waiting requests then fail together, or succeed.
            raise ProviderUnavailableError(str(error)) from None
        self._limiter.record_throttling(self._permit, retry_after_seconds)
        return 0


RetryPolicy = ChatRetries | BackgroundRetries
