"""Database queries for the providers and model overrides that admins save."""

from dataclasses import dataclass
from typing import Any

from abreast.core.config import ProviderConfig
from abreast.db.pool import Connection
from abreast.providers.key_cipher import ApiKeyCipher
from abreast.providers.models import SavedModel


@dataclass(frozen=True)
class StoredProvider:
    settings: dict[str, Any]
    encrypted_key: bytes | None

    def to_config(self, key_cipher: ApiKeyCipher) -> ProviderConfig:
        key = key_cipher.decrypt_key(self.encrypted_key) if self.encrypted_key else None
        return ProviderConfig(**self.settings, api_key=key)


async def load_providers(db: Connection) -> dict[str, StoredProvider]:
    rows = await db.fetch("select name, settings, sealed_key from llm_providers order by name")
    return {name: StoredProvider(settings, key) for name, settings, key in rows}


async def save_provider(
    db: Connection, name: str, config: ProviderConfig, key_cipher: ApiKeyCipher
) -> None:
    await db.execute(
        """insert into llm_providers (name, settings, sealed_key) values ($1, $2, $3)
        on conflict (name) do update set settings = $2, sealed_key = $3""",
        name,
        config.model_dump(mode="json", exclude={"api_key"}, exclude_defaults=True),
        key_cipher.encrypt_key(config.api_key) if config.api_key else None,
    )


async def delete_provider(db: Connection, name: str) -> None:
    await db.execute("delete from llm_providers where name = $1", name)
    await db.execute("delete from llm_models where provider = $1", name)


async def load_saved_models(db: Connection) -> dict[str, SavedModel]:
    rows = await db.fetch(
        """select provider || ':' || model_id, nullif(name, provider || ':' || model_id) as label,
        enabled, context_window, input_price, output_price, cached_price
        from llm_models order by 1"""
    )
    return {
        row[0]: SavedModel(**{name: row[name] for name in SavedModel.model_fields}) for row in rows
    }


async def save_model(db: Connection, model_name: str, saved_model: SavedModel) -> None:
    provider, _, model_id = model_name.partition(":")
    await db.execute(
        """insert into llm_models (
            provider, model_id, name, enabled, context_window, input_price, output_price,
            cached_price
        ) values ($1, $2, $3, $4, $5, $6, $7, $8)
        on conflict (provider, model_id) do update set name = $3, enabled = $4,
            context_window = $5, input_price = $6, output_price = $7, cached_price = $8""",
        *(
            provider,
            model_id,
            saved_model.label or model_name,
            saved_model.enabled,
            saved_model.context_window,
        ),
        *(saved_model.input_price, saved_model.output_price, saved_model.cached_price),
    )


async def delete_model(db: Connection, model_name: str) -> None:
    await db.execute("delete from llm_models where provider || ':' || model_id = $1", model_name)
