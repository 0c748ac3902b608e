"""Sends a chat's settings, tools and messages through Pydantic AI, and normalizes the response."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import AgentRunError, ContentFilterError, ModelHTTPError, UserError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from abreast.core.text import sanitize_text
from abreast.providers.exchange import Exchange, get_current_exchange
from abreast.providers.failures import build_provider_error, redact_api_key
from abreast.providers.plugin import DirectModel, Provider, ProviderError

UNSUPPORTED_SETTING_MESSAGE = "The model does not take it."
_PLAIN_PARAMETERS = ModelRequestParameters()
"""Shared by the direct requests without tools or a schema, so it must not be modified."""


async def request_model(
    provider: Provider,
    model: Model | DirectModel,
    exchange: Exchange,
    messages: Sequence[parts.ModelMessage],
    tools: Sequence[ToolDefinition],
) -> parts.ModelResponse:
    """Send one request to `model`, stream its output to `exchange`, and return the response."""
    exchange.profile = model.profile
    if provider.restores_large_payloads and not exchange.is_dry_run:
        messages = await exchange.large_payloads.extract_payloads(messages)
    try:
        with exchange.set_current():
            settings = _build_model_settings(exchange)
            if isinstance(model, DirectModel):
                is_plain = not tools and exchange.settings.output_schema is None
                parameters = _PLAIN_PARAMETERS if is_plain else _build_parameters(exchange, tools)
                response = await model.request(messages, settings, parameters)
            else:
                parameters = _build_parameters(exchange, tools)
                response = await request_library_model(model, messages, settings, parameters)
        exchange.finish_output(is_complete=exchange.has_response)
        return _normalize_response(response)
    except asyncio.CancelledError as error:
        error.__traceback__ = None
        raise
    except Exception as error:
        if isinstance(error, ContentFilterError) and not exchange.failure:
            return parts.ModelResponse([], finish_reason="content_filter")
        exchange.failure = exchange.failure or _convert_error(provider, exchange, error)
        if exchange.failure is None:
            raise
    finally:
        exchange.finish_output()
    # SDKs keep errors in reference cycles, where a traceback's frames would retain the request.
    exchange.failure.__traceback__ = exchange.failure.__context__ = None
    try:
        raise exchange.failure
    finally:
        exchange.failure = None


def _convert_error(
    provider: Provider, exchange: Exchange, error: Exception
) -> ProviderError | None:
    """Return `error` as a `ProviderError`, or None if it is a defect in Abreast or a plugin."""
    if isinstance(error, ProviderError):
        return error
    if isinstance(error, ModelHTTPError):
        return build_provider_error(provider, error.status_code, error.body)
    if isinstance(error, AgentRunError | UserError) or exchange.ended:
        error_message = redact_api_key(provider, str(error))[:600]
        return ProviderError(f"{provider.name} could not answer: {error_message}")
    return None


async def request_library_model(
    model: Model,
    messages: Sequence[parts.ModelMessage],
    settings: Mapping[str, Any],
    parameters: ModelRequestParameters,
) -> parts.ModelResponse:
    """The equivalent of `DirectModel.request` for a Pydantic AI `model`."""
    exchange = get_current_exchange()
    async with model_request_stream(
        model,
        messages,
        model_settings=cast(ModelSettings, settings),
        model_request_parameters=parameters,
        instrument=False,
    ) as stream:
        async for event in stream:
            if not exchange.streams_directly:
                _relay_event(event, exchange)
    response = stream.get()
    if model.system in ("anthropic", "openai"):
        _drop_unsigned_reasoning(response)
    return response


def _build_model_settings(exchange: Exchange) -> dict[str, Any]:
    settings = exchange.settings
    model_settings = {
        name: value
        for name in ("max_tokens", "seed", "temperature", "top_p")
        if (value := getattr(settings, name)) is not None
    }
    if effort := settings.reasoning_effort:
        model_settings["thinking"] = effort != "none" and effort
    return model_settings


def _build_parameters(
    exchange: Exchange, tools: Sequence[ToolDefinition]
) -> ModelRequestParameters:
    # Strict mode would rewrite a tool's schema.
    parameters = ModelRequestParameters(
        function_tools=[replace(tool, strict=False) for tool in tools]
    )
    if tools and not exchange.profile.get("supports_tools", True):
        exchange.not_applied["tools"] = "The model cannot call tools."
        parameters.function_tools = []
    if (schema := exchange.settings.output_schema) is not None:
        if exchange.profile.get("supports_json_schema_output"):
            parameters.output_mode = "native"
            parameters.output_object = OutputObjectDefinition(
                schema, strict=_is_strict_schema(schema) or None
            )
        else:
            exchange.not_applied["output_schema"] = UNSUPPORTED_SETTING_MESSAGE
    return parameters


def _is_strict_schema(schema: object) -> bool:
    """Return whether `schema` qualifies for strict mode: no optional or additional properties.

    OpenAI enforces a schema only in strict mode.
    """
    if isinstance(schema, list):
        return all(map(_is_strict_schema, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or any(name not in schema.get("required", ()) for name in schema.get("properties", ()))
    ):
        return False
    return all(map(_is_strict_schema, schema.values()))


def _relay_event(event: parts.ModelResponseStreamEvent, exchange: Exchange) -> None:
    """Forward a Pydantic AI `event` to `exchange`, for a plugin model with its own transport."""
    exchange.record_read()
    match event:
        case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=text)) | (
            parts.PartStartEvent(part=parts.TextPart(content=text))
        ):
            exchange.emit_text(text)
        case parts.PartDeltaEvent(delta=parts.ThinkingPartDelta(content_delta=str(text))) | (
            parts.PartStartEvent(part=parts.ThinkingPart(content=text))
        ):
            exchange.emit_reasoning(text)
        case parts.PartDeltaEvent(delta=parts.ToolCallPartDelta(args_delta=arguments)) | (
            parts.PartStartEvent(part=parts.ToolCallPart(args=arguments))
        ):
            exchange.record_output(len(str(arguments)))


def _drop_unsigned_reasoning(response: parts.ModelResponse) -> None:
    """Remove the thinking parts that have no signature from `response`.

    Anthropic and OpenAI accept reasoning in the history only with a signature. Pydantic AI would
    send unsigned reasoning as text.
    """
    thinking_parts = [part for part in response.parts if isinstance(part, parts.ThinkingPart)]
    # OpenAI signs only the first of an item's summaries.
    signed_item_ids = {part.id for part in thinking_parts if part.signature} - {None}
    unsigned_parts = [
        part
        for part in thinking_parts
        if part.content and not (part.signature or part.id in signed_item_ids)
    ]
    response.parts = [part for part in response.parts if part not in unsigned_parts]


def _normalize_response(response: parts.ModelResponse) -> parts.ModelResponse:
    """Sanitize the parts for storage, and give each tool call a unique id and string arguments."""
    if response.finish_reason == "error":
        reason = (response.provider_details or {}).get("finish_reason", "an error")
        raise ProviderError(f"The provider ended the answer with {reason}. Try again.")
    is_truncated = response.finish_reason in ("length", "content_filter")
    if is_truncated and response.parts and isinstance(response.parts[-1], parts.ToolCallPart):
        response.parts = response.parts[:-1]  # The last tool call may be incomplete.
    used_call_ids = {""}
    for part in response.parts:
        if isinstance(part, parts.TextPart):
            part.content = sanitize_text(part.content)
        elif isinstance(part, parts.ThinkingPart):
            # NUL is kept, because the signature covers it and this part is stored as JSON.
            part.content = "\0".join(map(sanitize_text, part.content.split("\0")))
        elif isinstance(part, parts.ToolCallPart):
            if part.tool_call_id in used_call_ids:
                part.tool_call_id = generate_call_id()
            used_call_ids.add(part.tool_call_id)
            if isinstance(part.args, dict):
                part.args = json.dumps(part.args, ensure_ascii=False)
            part.args = sanitize_text(part.args or "").strip() or "{}"
    if response.tool_calls and response.finish_reason in ("stop", None):
        response.finish_reason = "tool_call"
    return response


def generate_call_id() -> str:
    """Return a random tool call id of nine alphanumeric characters, as Mistral requires."""
    return uuid4().hex[:9]
