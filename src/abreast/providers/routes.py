"""API routes that list models, and that let admins manage providers and model overrides."""

from typing import Any

import asyncpg
from pydantic import Field

from abreast.auth.users import CurrentAdmin, CurrentUser
from abreast.core.config import ConfigName, ProviderConfig
from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items, Output
from abreast.db.pool import DatabaseDep
from abreast.live.log import LiveLog, LiveLogDep
from abreast.providers import connections, store
from abreast.providers.models import (
    ModelInfo,
    ModelName,
    ProviderSource,
    ProviderStatus,
    SavedModel,
)
from abreast.providers.plugin import ProviderError
from abreast.providers.registry import ProviderRegistry, ProviderRegistryDep

router = create_api_router("Models")


class ModelList(Items[ModelInfo]):
    providers: list[ProviderStatus]
    refreshing: bool = False
    """Whether a provider's model list is still being fetched. If so, repeat the request shortly."""


class ProviderKind(Output):
    id: str
    title: str
    base_url: str | None
    needs_url: bool
    needs_key: bool
    max_concurrency: int | None
    key_variable: str | None
    """The name of the server's environment variable that holds this kind's API key, if set."""


class ProviderConnection(ProviderStatus):
    """A provider's configuration and status, for admins. It never includes the API key."""

    source: ProviderSource
    """Where the provider is configured. The API can change or remove only `page` providers."""
    has_key: bool
    base_url: str | None = None
    max_concurrency: int | None = None
    timeout: float | None = None
    models: list[str] = Field(default_factory=list)


class ProviderConnectionList(Items[ProviderConnection]):
    kinds: list[ProviderKind]
    saved_models: dict[str, SavedModel]


class ProviderTestResult(Output):
    models: int
    error: str | None = None


@router.get("/models")
async def list_models(
    user: CurrentUser, registry: ProviderRegistryDep, all: bool = False, cached: bool = False
) -> ModelList:
    """List the available models. With `all`, an admin also gets the disabled ones.

    The request does not wait for slow providers. While `refreshing` is true, repeat it with
    `cached`, which returns their lists without starting another fetch.
    """
    models = await registry.list_models(cached=cached)
    return ModelList(
        items=[model for model in models if model.enabled or (all and user.is_admin)],
        providers=registry.get_statuses(),
        refreshing=any(model_cache.is_refreshing for model_cache in registry.model_caches.values()),
    )


@router.put("/models/{name:path}", status_code=204)
async def save_model(
    name: ModelName,
    saved_model: SavedModel,
    admin: CurrentAdmin,
    database: DatabaseDep,
    registry: ProviderRegistryDep,
    live: LiveLogDep,
) -> None:
    """Save a model's label, enabled flag, prices and context window, and add it to the list."""
    registry.resolve_model(name)
    try:
        async with database.open_user_transaction(admin.id) as db:
            await store.save_model(db, name, saved_model)
    except asyncpg.UniqueViolationError:
        raise ConflictError(f"Another model is named {saved_model.label or name}.") from None
    await _broadcast_reload(registry, live)


@router.delete("/models/{name:path}", status_code=204)
async def reset_model(
    name: ModelName,
    admin: CurrentAdmin,
    database: DatabaseDep,
    registry: ProviderRegistryDep,
    live: LiveLogDep,
) -> None:
    """Delete a model's saved overrides."""
    async with database.open_user_transaction(admin.id) as db:
        await store.delete_model(db, name)
    await _broadcast_reload(registry, live)


@router.get("/providers")
async def list_providers(_: CurrentAdmin, registry: ProviderRegistryDep) -> ProviderConnectionList:
    """List the configured providers, the available kinds and the saved model overrides."""
    await registry.reload_config()  # Another node may have just saved a change.
    return ProviderConnectionList(
        items=[_describe_connection(registry, status) for status in registry.get_statuses()],
        kinds=[
            ProviderKind(**vars(kind), key_variable=connections.find_key_variable(kind))
            for kind in connections.load_kinds().values()
            if kind.id != "local"
        ],
        saved_models=registry.saved_models,
    )


@router.put("/providers/{name}", status_code=204)
async def save_provider(
    name: ConfigName,
    config: ProviderConfig,
    admin: CurrentAdmin,
    database: DatabaseDep,
    registry: ProviderRegistryDep,
    live: LiveLogDep,
) -> None:
    """Create or update a provider.

    If `api_key` is omitted, the saved key is kept, and `kind` and `base_url` must then be
    unchanged.
    """
    _require_editable_provider(registry, name)
    config = _apply_saved_key(registry, name, config)
    await connections.create_provider(name, config).close()
    async with database.open_user_transaction(admin.id) as db:
        await store.save_provider(db, name, config, registry.key_cipher)
    await _broadcast_reload(registry, live)


@router.delete("/providers/{name}", status_code=204)
async def remove_provider(
    name: ConfigName,
    admin: CurrentAdmin,
    database: DatabaseDep,
    registry: ProviderRegistryDep,
    live: LiveLogDep,
) -> None:
    """Delete a stored provider and the overrides of its models."""
    _require_editable_provider(registry, name)
    if name not in registry.stored_providers:
        raise NotFoundError("provider")
    async with database.open_user_transaction(admin.id) as db:
        await store.delete_provider(db, name)
    await _broadcast_reload(registry, live)


@router.post("/providers/{name}/test")
async def check_provider(
    name: ConfigName,
    _: CurrentAdmin,
    registry: ProviderRegistryDep,
    config: ProviderConfig | None = None,
) -> ProviderTestResult:
    """Test a provider by requesting its model list, which costs nothing.

    If the request has a body, test that configuration instead of the saved one.
    """
    if config is None:
        if name in registry.connection_errors:
            return ProviderTestResult(models=0, error=registry.connection_errors[name])
        if not (model_cache := registry.model_caches.get(name)):
            raise NotFoundError("provider")
        await model_cache.test_connection()
        return ProviderTestResult(models=len(model_cache.models), error=model_cache.error)
    provider = connections.create_provider(name, _apply_saved_key(registry, name, config))
    try:
        return ProviderTestResult(models=len(await provider.test()))
    except ProviderError as error:
        return ProviderTestResult(models=0, error=str(error))
    finally:
        await provider.close()


async def _broadcast_reload(registry: ProviderRegistry, live: LiveLog) -> None:
    live.notify_peers("providers")
    await registry.reload_config()


def _describe_connection(registry: ProviderRegistry, status: ProviderStatus) -> ProviderConnection:
    settings: dict[str, Any]
    if model_cache := registry.model_caches.get(status.name):
        config = model_cache.provider.config
        settings = dict(config) | {"source": model_cache.source, "has_key": bool(config.api_key)}
    else:
        settings = registry.stored_providers[status.name].settings | {
            "source": "page",
            "has_key": False,
        }
    return ProviderConnection(**settings | dict(status))


def _require_editable_provider(registry: ProviderRegistry, name: str) -> None:
    if (model_cache := registry.model_caches.get(name)) and model_cache.source != "page":
        reason = "is built in" if model_cache.source == "built-in" else "is set on the server"
        raise ConflictError(f"The provider {name} {reason}, and cannot be changed here.")


def _apply_saved_key(
    registry: ProviderRegistry, name: str, config: ProviderConfig
) -> ProviderConfig:
    """Return `config` with the saved API key of provider `name`, unless it sets `api_key`."""
    stored_provider = registry.stored_providers.get(name)
    if "api_key" in config.model_fields_set or not (
        stored_provider and stored_provider.encrypted_key
    ):
        return config
    previous_config = stored_provider.to_config(registry.key_cipher)
    if (previous_config.kind, previous_config.base_url) != (config.kind, config.base_url):
        # Otherwise an admin could obtain the key by pointing `base_url` at their own server.
        raise InvalidInputError("Enter the key again: a saved key is never sent to a new address.")
    return config.model_copy(update={"api_key": previous_config.api_key})
