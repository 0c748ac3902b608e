"""Caches the model list of a configured provider."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from abreast.core.errors import AbreastError
from abreast.providers.models import ModelInfo, ProviderSource
from abreast.providers.plugin import Provider

_log = logging.getLogger(__name__)
_FAILURE_TTL_SECONDS = 5


class ModelListCache:
    """Holds a provider, its most recent model list, and the error of the last fetch, if any."""

    def __init__(self, provider: Provider, source: ProviderSource) -> None:
        self.provider = provider
        self.source = source
        self.models: dict[str, ModelInfo] = {}
        self.error: str | None = None
        self.has_fetched = False
        """Whether at least one fetch has finished, successfully or not."""
        self._expires_at = 0.0
        self._started_at = self._last_fetch_seconds = 0.0
        self._refresh_task: asyncio.Task[None] | None = None

    @property
    def is_refreshing(self) -> bool:
        """Return whether a fetch is in progress, or none has finished yet."""
        return not self.has_fetched or not (self._refresh_task is None or self._refresh_task.done())

    async def refresh_models(self, timeout_seconds: float) -> None:
        """Start a background fetch if the list has expired, and wait briefly for the result.

        The wait ends `timeout_seconds` after the fetch started, without cancelling it. There is no
        wait if the previous fetch took `timeout_seconds` or longer.
        """
        if (
            self._refresh_task is None or self._refresh_task.done()
        ) and self._expires_at <= time.monotonic():
            self._started_at = time.monotonic()
            self._refresh_task = asyncio.create_task(self._fetch_models(self.provider.list_models))
        remaining_seconds = self._started_at + timeout_seconds - time.monotonic()
        if (
            self._refresh_task
            and not self._refresh_task.done()
            and remaining_seconds > 0
            and self._last_fetch_seconds < timeout_seconds
        ):
            await asyncio.wait([self._refresh_task], timeout=remaining_seconds)

    async def test_connection(self) -> None:
        """Run `Provider.test`, and store its result in `models` or `error`."""
        await self._fetch_models(self.provider.test)

    def cancel_refresh(self) -> None:
        if self._refresh_task:
            self._refresh_task.cancel()

    async def _fetch_models(self, list_models: Callable[[], Awaitable[list[ModelInfo]]]) -> None:
        started_at = time.monotonic()
        try:
            self.models = {model.model_id: model for model in await list_models()}
            self.error = None
            self._expires_at = time.monotonic() + self.provider.list_seconds
        except Exception as error:
            self.error = str(error)
            self._expires_at = time.monotonic() + _FAILURE_TTL_SECONDS
            if not isinstance(error, AbreastError):
                _log.exception("The provider %s could not list its models", self.provider.name)
                self.error = f"Its plugin failed with {type(error).__name__}. See the server's log."
        self.has_fetched, self._last_fetch_seconds = True, time.monotonic() - started_at
