"""Factories that create Pydantic AI models on each provider's SDK.

Importing an SDK takes about a second, so call these functions in a thread. Each SDK gets a
placeholder API key and an explicit base URL, so that it reads neither from the environment.
"""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from abreast.providers.wire.transport import SdkTransport

if TYPE_CHECKING:
    from openai import AsyncOpenAI

ModelFactory = Callable[[str], Model]
SdkLoader = Callable[[str, SdkTransport], ModelFactory]

import_lock = threading.Lock()
"""Serializes SDK imports. Concurrent imports can deadlock or see a partly initialized module."""

ANTHROPIC_VERSION_HEADER = {"anthropic-version": "2023-06-01"}
"""Pins the API version, because the SDK's later default rejects temperature and top_p."""

_PLACEHOLDER_API_KEY = "set-by-the-transport"
_BASE_PROFILE_OVERRIDES: dict[str, Any] = {
    # Otherwise Pydantic AI inserts invisible joiners into text that resembles a special token.
    "may_tokenize_special_tokens_in_content": False,
    "json_schema_transformer": None,
    "native_output_requires_schema_in_instructions": False,
    "default_framing_announcement": "never",
    "ignore_streamed_leading_whitespace": False,
    "drops_carried_thinking": True,
}
# These tags never match, because sanitized text contains no NUL. The reader has already separated
# the reasoning.
_CHAT_PROFILE_OVERRIDES = {"thinking_tags": ("<\0>", "</\0>")}
CHAT_PROVIDER_NAME = "openai-compatible"
CHAT_PROFILE = cast(
    ModelProfile,
    {
        **_CHAT_PROFILE_OVERRIDES,
        "supports_thinking": True,
        "supports_json_schema_output": True,
        "openai_supports_reasoning_effort_none": True,
        "openai_supports_minimal_reasoning_effort": True,
        "openai_chat_supports_max_completion_tokens": False,
        "thinking_enabled_by_default": True,
    },
)
"""The profile of every model that `create_chat_factory` creates."""


def _override_profile(**overrides: Any) -> Callable[[ModelProfile], ModelProfile]:
    return lambda profile: cast(ModelProfile, {**profile, **_BASE_PROFILE_OVERRIDES, **overrides})


def _create_openai_client(base_url: str, transport: SdkTransport) -> AsyncOpenAI:
    from abreast.providers.wire.chat_client import DirectOpenAIClient

    client = transport.create_client()
    return DirectOpenAIClient(
        transport,
        base_url=base_url,
        api_key=_PLACEHOLDER_API_KEY,
        http_client=client,
        max_retries=0,
    )


def create_chat_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    """Return a model factory for an OpenAI-compatible chat completions API.

    No capability is inferred from the model name. Every setting is sent for the server to validate.
    """
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    provider = OpenAICompatibleProvider(
        CHAT_PROVIDER_NAME,
        openai_client=_create_openai_client(base_url, transport),
        profile=lambda _: {},
    )
    profile = _override_profile(**CHAT_PROFILE)
    return lambda model_id: OpenAIChatModel(model_id, provider=provider, profile=profile)


def create_deepseek_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    provider = DeepSeekProvider(openai_client=_create_openai_client(base_url, transport))
    return lambda model_id: OpenAIChatModel(
        model_id, provider=provider, profile=_override_profile(**_CHAT_PROFILE_OVERRIDES)
    )


def create_openrouter_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    provider = OpenRouterProvider(openai_client=_create_openai_client(base_url, transport))
    profile = _override_profile(**_CHAT_PROFILE_OVERRIDES, supports_json_schema_output=True)
    return lambda model_id: OpenRouterModel(model_id, provider=provider, profile=profile)


def create_responses_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=_create_openai_client(base_url, transport))
    # Abreast stores the history, so the provider does not need to.
    profile = _override_profile(openai_responses_requires_store_false=True)
    return lambda model_id: OpenAIResponsesModel(model_id, provider=provider, profile=profile)


def create_anthropic_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        base_url=base_url,
        api_key=_PLACEHOLDER_API_KEY,
        http_client=transport.create_client(),
        max_retries=0,
        default_headers=ANTHROPIC_VERSION_HEADER,
    )
    provider = AnthropicProvider(anthropic_client=client)

    def create_model(model_id: str) -> Model:
        # Anthropic accepts an output schema only in its own format, so keep its transformer.
        default_profile = provider.model_profile(model_id) or {}
        overrides: dict[str, Any] = {
            "json_schema_transformer": default_profile.get("json_schema_transformer")
        }
        # Anthropic's restrictions do not apply to other vendors' models.
        if "claude" not in model_id:
            restrictions = (
                "disallows_sampling_settings",
                "disallows_temperature_with_top_p",
                "restricts_sampling_with_thinking",
            )
            overrides |= {f"anthropic_{restriction}": False for restriction in restrictions}
        return AnthropicModel(model_id, provider=provider, profile=_override_profile(**overrides))

    return create_model


def create_gemini_factory(base_url: str, transport: SdkTransport) -> ModelFactory:
    from google.genai import Client, types
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    options = types.HttpOptions(
        base_url=base_url,
        api_version="v1beta",
        httpx_async_client=transport.create_client(),
        retry_options=types.HttpRetryOptions(attempts=1),
    )
    provider = GoogleProvider(
        client=Client(vertexai=False, api_key=_PLACEHOLDER_API_KEY, http_options=options)
    )
    return lambda model_id: GoogleModel(model_id, provider=provider, profile=_override_profile())
