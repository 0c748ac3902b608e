"""Ends a request whose provider sends no output for the configured `timeout`."""

import asyncio
import time
from types import TracebackType

from abreast.providers.exchange import Exchange
from abreast.providers.plugin import Provider, ProviderError


class IdleTimeoutError(ProviderError):
    """The provider sent no output for its `timeout`."""


class IdleTimeout:
    """A context manager that raises `IdleTimeoutError` when `exchange` has been idle too long.

    One timer reschedules itself when it fires, which is cheaper than a reset for each token.
    """

    _timer: asyncio.TimerHandle

    def __init__(self, provider: Provider, exchange: Exchange) -> None:
        self._provider = provider
        self._exchange = exchange
        self._deadline = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._deadline.__aenter__()
        self._timer = asyncio.get_running_loop().call_later(
            self._provider.config.timeout, self._check_timeout
        )

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._timer.cancel()
        del self._timer  # A handle that has run still references this object.
        try:
            await self._deadline.__aexit__(error_type, error, traceback)
        except TimeoutError:
            raise self._create_error() from None
        if isinstance(error, TimeoutError):  # A plugin's own timeout expired.
            raise self._create_error() from None

    def _check_timeout(self) -> None:
        loop, timeout = asyncio.get_running_loop(), self._provider.config.timeout
        remaining_seconds = self._exchange.last_activity_at + timeout - time.monotonic()
        if remaining_seconds > 0:
            self._timer = loop.call_later(remaining_seconds, self._check_timeout)
        else:
            self._deadline.reschedule(loop.time())

    def _create_error(self) -> IdleTimeoutError:
        problem = (
            "stalled in mid-answer" if self._exchange.has_output else "did not begin to answer"
        )
        return IdleTimeoutError(
            f"{self._provider.name} {problem}: no output for {self._provider.config.timeout:g} s. "
            "Try again, or raise the provider's timeout."
        )
