"""Data models for generation settings, model metadata, provider status and telemetry."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from abreast.core.fields import ModelName as ModelName
from abreast.core.schema import Input, Output

FileKind = Literal["image", "pdf"]
ProviderSource = Literal["built-in", "variables", "file", "page"]
Price = Annotated[float, Field(ge=0, le=1_000_000)]
REJECTED_SETTING_PREFIX = "The provider refused it: "


class Settings(Input):
    """A chat's generation settings. A null field uses the provider's default."""

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    seed: int | None = Field(default=None, gt=-(2**53), lt=2**53)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] | None = None
    context_window: int | None = Field(default=None, ge=16, le=100_000_000)
    """The token limit for history, prompt and answer together. The default is the model's."""
    history_messages: int | None = Field(default=None, ge=0, le=1_000_000)
    """The maximum number of earlier messages to send, in whole turns of two messages."""
    max_steps: int | None = Field(default=None, ge=1, le=100)
    """The maximum number of model requests in one answer with tools. The default is 10."""
    output_schema: dict[str, Any] | None = None
    """A JSON schema for the answer."""

    def exclude_rejected_settings(self, telemetry: Telemetry | None) -> Settings:
        """Return a copy without the settings that `telemetry` records as rejected and dropped."""
        reasons = telemetry.not_applied if telemetry else {}
        rejected_names = [
            name for name, reason in reasons.items() if reason.startswith(REJECTED_SETTING_PREFIX)
        ]
        return self.model_copy(update=dict.fromkeys(rejected_names))


class ModelInfo(Output):
    name: str
    """The name in the form `provider:model`, as used for a chat's `model_name`."""
    provider: str
    model_id: str
    label: str | None = None
    """The display name that an admin saved for the model."""
    enabled: bool = True
    context_window: int | None = None
    input_price: float | None = None
    """The price in US dollars per million input tokens."""
    output_price: float | None = None
    cached_price: float | None = None
    """The price in US dollars per million input tokens read from the provider's cache."""
    file_kinds: list[FileKind] | None = None
    """The attachment types that the model accepts besides text, or null if unknown."""
    download_bytes: int | None = None
    """The size of the download that the model's first use requires."""
    starter: bool = False
    """Whether the model is suggested to new users, because it needs no API key."""


class SavedModel(Input):
    """An admin's overrides of a model's metadata. A null field keeps the provider's value."""

    label: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] | None = None
    enabled: bool = True
    context_window: int | None = Field(default=None, ge=16, le=100_000_000)
    input_price: Price | None = None
    """The price in US dollars per million input tokens."""
    output_price: Price | None = None
    cached_price: Price | None = None

    @model_validator(mode="after")
    def _check_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("Give both the input and the output price, or neither")
        return self


class ProviderStatus(Output):
    name: str
    kind: str
    error: str | None = None
    """The reason why the provider's models could not be listed."""


class Phase(Output):
    """The state of an answer before its first token."""

    phase: Literal["queued", "downloading", "loading", "retrying", "answering"]
    detail: str | None = None
    progress: float | None = None
    """The completed fraction, from 0 to 1."""


class Telemetry(Output):
    """The token counts, timings and cost of an answer. An unknown value is null, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    ttft_ms: float | None = None
    """The time from the request to the first token, excluding queue, load and retry time."""
    duration_ms: float | None = None
    reasoning_ms: float | None = None
    queue_ms: float | None = None
    load_ms: float | None = None
    retry_ms: float | None = None
    tokens_per_second: float | None = None
    """The output tokens after the first, divided by the time from the first token to the last."""
    cost_usd: float | None = None
    steps: int | None = None
    finish_reason: str | None = None
    """One of `stop`, `length` (truncated by the token limit), `content_filter` or `tool_call`."""
    estimated: bool = False
    """Whether the token counts are estimates, because the provider reported none."""
    not_applied: dict[str, str] = Field(default_factory=dict, json_schema_extra={"default": {}})
    """The settings that were not applied as requested, each mapped to the reason."""
    context_window: int | None = None
    """The model's context window, as known when the history was selected."""
    sent_turns: int | None = None
    """The number of earlier turns that were sent to the model."""
    omitted_turns: int | None = None
    """The number of earlier turns omitted for the message limit, the token limit or no answer."""

    # Each request assigns a dozen fields, and Pydantic's method only adds `model_fields_set`.
    __setattr__ = object.__setattr__


class SentRequest(Output):
    """The URL and body of a provider request. It has no headers, and therefore no API key."""

    url: str | None
    body: Any
