"""The interface that a provider plugin implements.

A plugin is an entry point in the group `abreast.providers` that names a list of `Kind`s.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile

from abreast.core.config import ProviderConfig
from abreast.core.errors import AbreastError
from abreast.providers.adaptive_limiter import AdaptiveLimiter
from abreast.providers.fair_queue import FairSemaphore
from abreast.providers.models import ModelInfo, Phase

PhaseCallback = Callable[[Phase], None]

_MAX_CACHED_MODELS = 256


class ProviderError(AbreastError):
    """A provider request failed. The error affects only the chat that sent the request."""

    status = 502


class DirectModel(ABC):
    """A model that sends its own requests, and streams their output to the current `Exchange`."""

    profile: ModelProfile

    @abstractmethod
    async def request(
        self,
        messages: Sequence[ModelMessage],
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Send one request with Pydantic AI's `settings`, and return the complete response."""


class Provider(ABC):
    """One configured connection to a model provider.

    The constructor must be fast, so import SDKs in `warm_up` or `open`.
    """

    list_seconds: float = 0
    """The number of seconds for which the model list is cached."""
    can_preview = False
    """Whether the provider's models call `Exchange.record_request`, which aborts a dry run."""
    restores_large_payloads = False
    """Whether request bodies are written through `LargePayloadStore.restore_payloads`."""

    def __init__(self, name: str, config: ProviderConfig, kind: Kind) -> None:
        self.name = name
        self.config = config
        self.kind = kind
        max_concurrency = config.max_concurrency or kind.max_concurrency
        self.concurrency_limiter = asyncio.Semaphore(max_concurrency) if max_concurrency else None
        self.background_limiter = (
            FairSemaphore(max(1, max_concurrency - 1)) if max_concurrency else None
        )
        """Limits experiments and judges, and leaves one slot for chats if there are several."""
        self.adaptive_limiters: defaultdict[str, AdaptiveLimiter] = defaultdict(AdaptiveLimiter)
        """The limiter of each model's background requests. Providers limit rates by model."""
        self._get_default_info = lru_cache(_MAX_CACHED_MODELS)(self.info)

    @abstractmethod
    async def list_models(self) -> list[ModelInfo]:
        """Return the models that the provider offers."""

    @abstractmethod
    async def open(self, model_id: str) -> Model | DirectModel:
        """Return the model for `model_id`. Each request and preview calls this."""

    def info(self, model_id: str, **metadata: Any) -> ModelInfo:
        """Build a `ModelInfo` for this provider's `model_id`, with the fields in `metadata`."""
        name = f"{self.name}:{model_id}"
        return ModelInfo(name=name, provider=self.name, model_id=model_id, **metadata)

    async def describe(self, model_id: str) -> ModelInfo:
        """Return metadata that supplements the model list, which need not contain `model_id`.

        Each request calls this, so the default result is cached and must not be modified.
        """
        return self._get_default_info(model_id)

    async def test(self) -> list[ModelInfo]:
        """Return the model list, using a request that fails if the URL or API key is invalid."""
        return await self.list_models()

    def needs_admin(self, model_id: str) -> bool:
        """Return whether only admins may use `model_id`, unless an admin has saved it.

        Return True if using the model makes the server do more than send a request, such as read or
        download files.
        """
        return False

    async def warm_up(self) -> None:  # noqa: B027 - optional
        """Do slow initialization, such as imports. This runs in the background after startup."""

    async def fetch(self, model_id: str, report: PhaseCallback) -> None:  # noqa: B027 - optional
        """Download what `model_id` needs, and pass the progress to `report`.

        This runs before the request waits for a concurrency slot.
        """

    def loaded(self, model_id: str, report: PhaseCallback) -> AbstractAsyncContextManager[object]:
        """Return a context manager that keeps `model_id` loaded during one request.

        The time to enter it is excluded from the model's latency.
        """
        return nullcontext()

    async def close(self) -> None:  # noqa: B027 - optional
        """Close the provider's connections and stop its subprocesses."""


VERBATIM_KEY = "abreast_verbatim"
"""The key in the metadata of a message or a tool definition that holds its logged original."""
PORTABLE_CALL_ID_PATTERN = r"[A-Za-z0-9_-]{1,40}"


@dataclass(frozen=True)
class PrefixFormat:
    """The form in which a provider takes a logged conversation."""

    is_verbatim: bool = False
    """Whether it is sent the logged messages and tool definitions unchanged."""
    accepts_image_urls: bool = False
    """Whether the provider itself fetches an image from a URL."""
    call_id_pattern: str = PORTABLE_CALL_ID_PATTERN
    """The tool call ids that it accepts. Others are replaced by nine alphanumeric characters."""


@dataclass(frozen=True)
class Kind:
    """A provider type, which `kind = "ID"` selects in the settings."""

    id: str
    title: str
    provider: Callable[[str, ProviderConfig, Any], Provider]
    base_url: str | None = None
    """The default base URL."""
    needs_url: bool = False
    needs_key: bool = False
    key_variables: tuple[str, ...] = ()
    url_variable: str | None = None
    kind_elsewhere: str | None = None
    """The kind to use instead when `url_variable` is set to a URL other than `base_url`."""
    automatic: bool = True
    """Whether setting the environment variables is enough to configure a provider."""
    max_concurrency: int | None = None
    prices: str | None = None
    """The provider's id in `genai-prices`."""
    prefix_format: PrefixFormat = field(default=PrefixFormat(), kw_only=True)
