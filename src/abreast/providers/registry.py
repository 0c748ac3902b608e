"""The registry of configured providers and their models, with admins' overrides applied."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any
from uuid import UUID

from abreast.auth.users import OWNER
from abreast.core.config import ProviderConfig
from abreast.core.errors import ForbiddenError, InvalidInputError, UnavailableError
from abreast.core.routing import inject_service
from abreast.db.pool import Database
from abreast.providers import connections, prices, store
from abreast.providers.key_cipher import ApiKeyCipher
from abreast.providers.model_list_cache import ModelListCache
from abreast.providers.models import ModelInfo, ProviderSource, ProviderStatus, SavedModel
from abreast.providers.plugin import Provider

_RELOAD_INTERVAL_SECONDS = 10
_WARM_UP_DELAY_SECONDS = 0.5  # Importing the SDKs earlier would slow server startup.
_LIST_TIMEOUT_SECONDS = 0.2
_DESCRIBE_TIMEOUT_SECONDS = 1
_CLOSE_DELAY_SECONDS = 3600


class ProviderRegistry:
    """Resolves model names to providers: built-in, environment, settings file and database ones."""

    def __init__(
        self, configs: Mapping[str, ProviderConfig], database: Database, key_cipher: ApiKeyCipher
    ) -> None:
        self.key_cipher = key_cipher
        self.model_caches: dict[str, ModelListCache] = {}
        self.stored_providers: dict[str, store.StoredProvider] = {}
        self.connection_errors: dict[str, str] = {}
        """The error message of each stored provider that could not be created, by name."""
        self._database = database
        self.saved_models: dict[str, SavedModel] = {}
        self._merged_models: dict[str, tuple[object, ModelInfo]] = {}
        """The inputs and the result of each model's last merge in `describe_model`."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._reload_lock = asyncio.Lock()
        configs_by_source: dict[ProviderSource, Mapping[str, ProviderConfig]] = {
            "built-in": {"local": ProviderConfig(kind="local")},
            "variables": connections.load_configs_from_env(),
            "file": configs,
        }
        for source, source_configs in configs_by_source.items():
            for name, config in source_configs.items():
                self.model_caches[name] = ModelListCache(
                    connections.create_provider(name, config), source
                )

    @asynccontextmanager
    async def run_lifespan(self) -> AsyncIterator[None]:
        """Load the stored configuration, reload it periodically, and close providers on exit."""
        await self.reload_config()
        self._spawn_task(self._run_reload_loop())
        try:
            yield
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for model_cache in self.model_caches.values():
                model_cache.cancel_refresh()
                await model_cache.provider.close()

    def validate_model(self, model_name: str) -> None:
        """Raise `InvalidInputError` if the model is disabled or its provider is not connected."""
        self.resolve_model(model_name)
        if model_name in self.saved_models and not self.saved_models[model_name].enabled:
            raise InvalidInputError(
                f"{model_name} is switched off. An admin can turn it on in Settings."
            )

    def resolve_model(self, model_name: str) -> tuple[Provider, str]:
        """Return the provider and model id for `model_name`, or raise `InvalidInputError`."""
        name, _, model_id = model_name.partition(":")
        if name in self.connection_errors:
            raise InvalidInputError(
                f"The provider {name} is not connected. {self.connection_errors[name]}"
            )
        if name not in self.model_caches:
            kind = connections.load_kinds().get(name)
            hint = (
                f"Set {kind.key_variables[0]}, or add"
                if kind and kind.automatic and kind.key_variables
                else "Add"
            )
            raise InvalidInputError(
                f"No provider is named {name}. Connected: {', '.join(self.model_caches)}. "
                f"{hint} it in Settings."
            )
        return self.model_caches[name].provider, model_id

    async def authorize_model(self, model_name: str, user_id: UUID | None) -> tuple[Provider, str]:
        """Resolve `model_name`, and raise `ForbiddenError` if `user_id` may not use it.

        Only admins may use an unsaved model that makes the server read or download files.
        """
        provider, model_id = self.resolve_model(model_name)
        if provider.needs_admin(model_id) and model_name not in self.saved_models:
            async with self._database.open_user_transaction(user_id or UUID(int=0)) as db:
                if not await db.fetchval("select abreast.is_admin()"):
                    raise ForbiddenError(
                        f"{model_name} is not a listed model. Ask an admin to add it in Settings."
                    )
        return provider, model_id

    async def describe_model(self, provider: Provider, model_id: str) -> ModelInfo:
        """Return a model's metadata, merged from its provider, the price table and overrides."""
        model_cache = self.model_caches.get(provider.name)
        if model_cache and not model_cache.has_fetched:
            await model_cache.refresh_models(_DESCRIBE_TIMEOUT_SECONDS)
        await prices.load_price_table(provider.kind.prices)
        cached_info = model_cache.models.get(model_id) if model_cache else None
        model_info = await provider.describe(model_id)
        sources = (provider, model_info, cached_info, self.saved_models.get(model_info.name))
        merged_sources, merged_info = self._merged_models.get(model_info.name, (None, model_info))
        if sources != merged_sources:
            if cached_info:
                updates = model_info.model_dump(exclude_unset=True)
                model_info = cached_info.model_copy(update=updates)
            merged_info = self._merge_model_metadata(provider, model_info)
            self._merged_models[model_info.name] = sources, merged_info
        return merged_info

    def has_price_override(self, model: ModelInfo) -> bool:
        return (
            model.name in self.saved_models
            and self.saved_models[model.name].input_price is not None
        )

    async def list_models(
        self, timeout_seconds: float = _LIST_TIMEOUT_SECONDS, *, cached: bool = False
    ) -> list[ModelInfo]:
        """Return the models of all providers, including disabled models.

        A fetch that exceeds `timeout_seconds` continues in the background. With `cached`, a list
        that has already been fetched is not refreshed.
        """
        model_caches = list(self.model_caches.values())
        caches_to_refresh = [
            model_cache for model_cache in model_caches if not (cached and model_cache.has_fetched)
        ]
        await asyncio.gather(
            *(model_cache.refresh_models(timeout_seconds) for model_cache in caches_to_refresh)
        )
        models = []
        for model_cache in model_caches:
            provider, models_by_id = model_cache.provider, dict(model_cache.models)
            await prices.load_price_table(provider.kind.prices)
            for name in self.saved_models:
                provider_name, _, model_id = name.partition(":")
                if provider_name == provider.name and model_id not in models_by_id:
                    models_by_id[model_id] = provider.info(model_id)
            models += [
                self._merge_model_metadata(provider, model) for model in models_by_id.values()
            ]
        return models

    def get_statuses(self) -> list[ProviderStatus]:
        return [
            ProviderStatus(
                name=name, kind=model_cache.provider.config.kind, error=model_cache.error
            )
            for name, model_cache in self.model_caches.items()
        ] + [
            ProviderStatus(
                name=name, kind=self.stored_providers[name].settings["kind"], error=error
            )
            for name, error in self.connection_errors.items()
        ]

    def schedule_reload(self) -> None:
        self._spawn_task(self._try_reload())

    async def _try_reload(self) -> None:
        with suppress(UnavailableError):
            await self.reload_config()

    async def reload_config(self) -> None:
        """Apply the providers and model overrides that any process has stored in the database."""
        self._merged_models.clear()  # Some of the table's prices depend on the time of day.
        async with self._reload_lock:
            async with self._database.open_user_transaction(OWNER.id) as db:
                stored_providers, self.saved_models = (
                    await store.load_providers(db),
                    await store.load_saved_models(db),
                )
            for name in self.stored_providers.keys() | stored_providers.keys():
                model_cache = self.model_caches.get(name)
                is_overridden = model_cache and model_cache.source != "page"
                if (
                    stored_providers.get(name) != self.stored_providers.get(name)
                    and not is_overridden
                ):
                    self._replace_provider(name, stored_providers.get(name))
            self.stored_providers = stored_providers

    def _replace_provider(self, name: str, stored_provider: store.StoredProvider | None) -> None:
        self.connection_errors.pop(name, None)
        if previous_cache := self.model_caches.pop(name, None):
            previous_cache.cancel_refresh()
            self._spawn_task(_close_after_delay(previous_cache.provider))
        if stored_provider:
            try:
                provider = connections.create_provider(
                    name, stored_provider.to_config(self.key_cipher)
                )
            except InvalidInputError as error:
                self.connection_errors[name] = str(error)
            else:
                self.model_caches[name] = ModelListCache(provider, "page")
                self._spawn_task(provider.warm_up())

    def _merge_model_metadata(self, provider: Provider, model: ModelInfo) -> ModelInfo:
        """Merge metadata in order of precedence: admin overrides, the provider, the price table."""
        table_metadata = prices.get_model_metadata(provider.kind.prices, model.model_id)
        updates = {
            name: value for name, value in table_metadata.items() if getattr(model, name) is None
        }
        if saved_model := self.saved_models.get(model.name):
            if saved_model.input_price is not None:
                updates["cached_price"] = None
            updates |= saved_model.model_dump(exclude_none=True)
        return model.model_copy(update=updates) if updates else model

    async def _run_reload_loop(self) -> None:
        await asyncio.sleep(_WARM_UP_DELAY_SECONDS)
        for model_cache in self.model_caches.values():
            self._spawn_task(model_cache.provider.warm_up())
        while True:
            await asyncio.sleep(_RELOAD_INTERVAL_SECONDS)
            await self._try_reload()

    def _spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _close_after_delay(provider: Provider) -> None:
    """Close a removed `provider` after a delay, so that answers in progress can finish."""
    try:
        await asyncio.sleep(_CLOSE_DELAY_SECONDS)
    finally:
        await provider.close()


ProviderRegistryDep = Annotated[ProviderRegistry, inject_service(ProviderRegistry)]
