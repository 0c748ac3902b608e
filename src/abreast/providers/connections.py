"""Loads provider kinds, reads their environment variables, and creates providers from configs."""

import os
from functools import cache
from importlib.metadata import entry_points
from logging import getLogger
from urllib.parse import urlsplit

from pydantic import SecretStr, ValidationError

from abreast.core.config import ProviderConfig
from abreast.core.errors import InvalidInputError
from abreast.core.schema import describe_errors
from abreast.providers.plugin import Kind, Provider

_log = getLogger(__name__)


@cache
def load_kinds() -> dict[str, Kind]:
    """Return the kinds of all `abreast.providers` entry points, by id."""
    kinds_by_id: dict[str, Kind] = {}
    for entry_point in entry_points(group="abreast.providers"):
        try:
            kinds_by_id |= {kind.id: kind for kind in entry_point.load()}
        except Exception as error:  # A broken plugin must not prevent server startup.
            _log.error("The provider plugin %s failed to load: %r", entry_point.value, error)
    return kinds_by_id


def load_configs_from_env() -> dict[str, ProviderConfig]:
    """Return a config for each kind whose environment variables are set, keyed by the kind's id."""
    configs = {}
    for kind in load_kinds().values():
        url, key = _get_env_url(kind), _get_env_key(kind)
        is_configured = key and (url or not kind.needs_url) if kind.needs_key else url or key
        if not (kind.automatic and is_configured):
            continue
        custom_url_kind = url and url != kind.base_url and kind.kind_elsewhere
        try:
            configs[kind.id] = ProviderConfig(
                kind=custom_url_kind or kind.id, base_url=url, api_key=SecretStr(key)
            )
        except ValidationError as error:
            _log.error(
                "The environment variables of %s are invalid. %s",
                kind.title,
                describe_errors(error.errors()),
            )
    return configs


def find_key_variable(kind: Kind) -> str | None:
    """Return the name of the first of `kind.key_variables` that is set and not blank."""
    return next((name for name in kind.key_variables if os.environ.get(name, "").strip()), None)


def _get_env_key(kind: Kind) -> str:
    return os.environ.get(find_key_variable(kind) or "", "").strip()


def _get_env_url(kind: Kind) -> str | None:
    url = os.environ.get(kind.url_variable or "", "").strip().rstrip("/")
    if url and "://" not in url and kind.base_url:
        # OLLAMA_HOST is often Ollama's bind address, with no scheme or port.
        port = "" if url.rpartition("]")[2].count(":") else f":{urlsplit(kind.base_url).port or 80}"
        url = f"http://{url}{port}".replace("://:", "://127.0.0.1:")
    return url.replace("://0.0.0.0", "://127.0.0.1") or None


def create_provider(name: str, config: ProviderConfig) -> Provider:
    """Create a provider from `config`, or raise `InvalidInputError` if `config` is unusable."""
    kind = load_kinds().get(config.kind)
    if kind is None:
        raise InvalidInputError(
            f"The provider {name} has the unknown kind {config.kind}. "
            f"The kinds are: {', '.join(sorted(load_kinds()))}."
        )
    # An API key from the environment is sent only to the URL that it was configured for.
    default_url = _get_env_url(kind) or kind.base_url
    if (
        not config.api_key
        and config.base_url in (None, default_url)
        and (key := _get_env_key(kind))
    ):
        config = config.model_copy(update={"api_key": SecretStr(key), "base_url": default_url})
    if kind.needs_url and not config.base_url:
        raise InvalidInputError(f"The provider {name} needs a base_url.")
    return kind.provider(name, config, kind)
