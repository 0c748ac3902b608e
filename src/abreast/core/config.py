"""Settings, loaded from `abreast.toml` in the data directory and from `ABREAST_*` variables.

Environment variables take precedence over the file.
"""

import re
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self, override
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from abreast.core.errors import InvalidInputError
from abreast.core.schema import describe_errors
from abreast.core.secret_files import read_or_create_secret

GOOGLE_ISSUER = "https://accounts.google.com"
# A gap of lease_seconds - 2 * renewal_seconds between renewals counts as a database outage. With a
# smaller ratio, an ordinary gap would count as one, and no expired lease would be collected.
_MIN_RENEWALS_PER_LEASE = 4
LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}
ConfigName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


def _check_url(url: str) -> str:
    parts = HttpUrl(url := url.strip()) if re.match(r"\s*https?://", url) else None
    if parts is None or parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError(
            "It must look like http://127.0.0.1:8080/v1, with no password and no query"
        )
    return url.rstrip("/")


def _check_secure_url(url: str) -> str:
    if not url.startswith("https:") and urlsplit(url).hostname not in LOOPBACK_HOSTS:
        raise ValueError(
            "This URL is used for sign-in, so it must start with https unless its host is loopback"
        )
    return url


def _check_origin(url: str) -> str:
    if urlsplit(url).path:
        raise ValueError("It must look like https://abreast.example.com, with no path")
    return str(HttpUrl(url)).rstrip("/")


def _check_key(key: SecretStr | None) -> SecretStr | None:
    text = key.get_secret_value().strip() if key else ""
    if not re.fullmatch("[!-~]{0,8192}", text):
        raise ValueError("A key must be one word of printable ASCII, up to 8,192 characters")
    return SecretStr(text) if text else None


def _check_redis_url(url: SecretStr) -> SecretStr:
    text = re.sub("^valkey", "redis", url.get_secret_value().strip())
    # An unescaped character could cause part of the password to be parsed as the host or port,
    # which appear in error messages.
    if not re.fullmatch(r"rediss?://([^/?#]*@)?[^/?#@]+([/?][^@]*)?|unix://.+", text):
        raise ValueError(
            "It must look like redis://:PASSWORD@host:6379/0, with the password percent-encoded"
        )
    return SecretStr(text)


_BaseUrl = Annotated[str, AfterValidator(_check_url)]
_SecureUrl = Annotated[_BaseUrl, AfterValidator(_check_secure_url)]
_ApiKey = Annotated[SecretStr | None, AfterValidator(_check_key)]
_Interval = Annotated[float, Field(ge=0.05, le=3600)]


class _EndpointConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: _BaseUrl | None = None
    api_key: _ApiKey = None


class ProviderConfig(_EndpointConfig):
    kind: str
    max_concurrency: int | None = Field(default=None, ge=1, le=100_000)
    timeout: float = Field(default=300, gt=0, le=86_400)
    models: tuple[str, ...] = ()
    unload_after: float = Field(default=300, ge=0, le=10_000_000)


class EmbedderConfig(_EndpointConfig):
    kind: Literal["built-in", "ollama", "openai-compatible", "off"] = "built-in"
    model: str | None = None
    unload_after: float = Field(default=120, gt=0, le=10_000_000)

    @model_validator(mode="after")
    def _check_endpoint(self) -> Self:
        if self.kind == "openai-compatible" and not (self.model and self.base_url):
            raise ValueError("An openai-compatible embedder needs a model and a base_url")
        if self.kind == "built-in" and self.base_url:
            raise ValueError("With a base_url, set kind to ollama or openai-compatible")
        return self


class ToolServerConfig(BaseModel):
    """Settings of an MCP server: either a `command` to run or a `url` for streamable HTTP."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    command: tuple[str, ...] = ()
    env: dict[str, SecretStr] = {}
    cwd: Path | None = None
    url: HttpUrl | None = None
    headers: dict[str, SecretStr] = {}
    description: str = "An MCP server"
    timeout: float | None = Field(default=None, gt=0, le=86_400)

    @model_validator(mode="after")
    def _check_single_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a command or a url")
        return self


class GitHubConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: _BaseUrl = "https://api.github.com"
    token: _ApiKey = None


class OpenIdConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    issuer: _SecureUrl = GOOGLE_ISSUER
    client_id: str = Field(min_length=1)
    client_secret: _ApiKey = None
    name: str | None = None


class SupabaseConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: _SecureUrl
    publishable_key: str = Field(pattern="^[!-~]+$")
    jwt_secret: SecretStr | None = Field(default=None, min_length=32)
    provider: str = "google"


class MonthlyCapConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    user_usd: float | None = Field(default=None, ge=0)
    lab_usd: float | None = Field(default=None, ge=0)


class LogConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal["text", "json"] = "text"
    level: Literal["info", "warning", "error"] = "warning"
    verbatim: bool = False


class TimingConfig(BaseModel):
    """Lease durations and polling intervals. Nodes that share a database need the same values."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lease_seconds: _Interval = 5
    renewal_seconds: _Interval = 1
    access_check_seconds: _Interval = 10
    database_timeout_seconds: _Interval = 15

    @property
    def lease(self) -> timedelta:
        return timedelta(seconds=self.lease_seconds)

    @model_validator(mode="after")
    def _check_renewal_intervals(self) -> Self:
        if self.lease_seconds < _MIN_RENEWALS_PER_LEASE * self.renewal_seconds:
            raise ValueError(
                f"lease_seconds ({self.lease_seconds:g}) must be at least "
                f"{_MIN_RENEWALS_PER_LEASE} times renewal_seconds ({self.renewal_seconds:g})"
            )
        return self


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ABREAST_", env_nested_delimiter="__", env_ignore_empty=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8321, ge=0, le=65535)
    allowed_hosts: list[str] = []
    public_url: Annotated[_SecureUrl, AfterValidator(_check_origin)] | None = None
    openid: OpenIdConfig | None = None
    supabase: SupabaseConfig | None = None
    database_url: SecretStr | None = None
    redis_url: Annotated[SecretStr, AfterValidator(_check_redis_url)] | None = None
    workers: int = Field(default=1, ge=1, le=64)
    drain_seconds: float | None = Field(default=None, ge=0, le=86_400)
    prompts_per_minute: int = Field(default=60, ge=0, le=1_000_000)
    streams_per_user: int = Field(default=64, ge=0)
    embedder: EmbedderConfig = EmbedderConfig()
    owner_token: SecretStr | None = Field(default=None, min_length=32)
    secret_key: SecretStr | None = Field(default=None, min_length=32)
    github: GitHubConfig = GitHubConfig()
    log: LogConfig = LogConfig()
    monthly_cap: MonthlyCapConfig = MonthlyCapConfig()
    timing: TimingConfig = TimingConfig()
    providers: dict[ConfigName, ProviderConfig] = {}
    tools: dict[ConfigName, ToolServerConfig] = {}
    tool_timeout: float = Field(default=60, gt=0, le=86_400)

    @model_validator(mode="after")
    def _check_sign_in(self) -> Self:
        if self.supabase and (self.openid or not self.database_url):
            raise ValueError(
                "With supabase, set database_url to its database, and leave openid out"
            )
        return self

    @classmethod
    @override
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_owner_token(config: Config, data_dir: Path) -> str:
    """Return `config.owner_token`, or else the `token` file's value, creating it if absent."""
    if config.owner_token:
        return config.owner_token.get_secret_value().strip()
    return read_or_create_secret(data_dir / "token")


def load_config(data_dir: Path) -> Config:
    """Load the settings from `data_dir` and the environment, creating `data_dir` if absent."""
    file = data_dir / "abreast.toml"
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Config(**tomllib.loads(file.read_text("utf-8-sig") if file.exists() else ""))
    except OSError as error:
        raise InvalidInputError(
            f"Cannot use {error.filename}: {error.strerror}. Choose a directory with --data-dir."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"{file} is not valid TOML in UTF-8: {error}") from error
    except SettingsError as error:
        raise InvalidInputError(f"An ABREAST_ variable is not valid JSON: {error}") from error
    except ValidationError as error:
        raise InvalidInputError(
            f"A setting in {file} or in an ABREAST_ variable is invalid. "
            + describe_errors(error.errors())
        ) from None
