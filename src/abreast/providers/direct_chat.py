"""Sends plain-text chat completions without Pydantic AI's per-request code or OpenAI's SDK.

Those take most of a short request's CPU time, and a second to import. A request with tools, files
or replayed reasoning still goes through them. `tests/providers/test_direct_chat.py` compares the
two paths. A request with a logged prefix is always sent directly, so that nothing alters it.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, override

from pydantic_ai import messages as parts
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from abreast.providers import sdks
from abreast.providers.plugin import VERBATIM_KEY, DirectModel, ProviderError
from abreast.providers.request import request_library_model
from abreast.providers.wire.chat import REASONING_FIELDS
from abreast.providers.wire.reader import JsonObject
from abreast.providers.wire.transport import SdkTransport

_ROLES: dict[type, str] = {parts.SystemPromptPart: "system", parts.UserPromptPart: "user"}


class DirectChatModel(DirectModel):
    """A faster equivalent of the models that `sdks.create_chat_factory` creates."""

    profile = sdks.CHAT_PROFILE

    def __init__(
        self,
        model_id: str,
        base_url: str,
        transport: SdkTransport,
        open_library_model: Callable[[str], Awaitable[Model]],
    ) -> None:
        self._model_id = model_id
        self._url = base_url.rstrip("/") + "/chat/completions"
        self._transport = transport
        self._open_library_model = open_library_model

    @override
    async def request(
        self,
        messages: Sequence[parts.ModelMessage],
        settings: Mapping[str, Any],
        parameters: ModelRequestParameters,
    ) -> parts.ModelResponse:
        tools = parameters.function_tools
        chat_messages: list[JsonObject] | None
        if messages[0].metadata and VERBATIM_KEY in messages[0].metadata:
            chat_messages = [item for message in messages for item in _iter_chat_messages(message)]
        else:
            chat_messages = None if tools else _to_plain_messages(messages)
        if chat_messages is None:
            model = await self._open_library_model(self._model_id)
            return await request_library_model(model, messages, settings, parameters)
        body: JsonObject = {
            "model": self._model_id,
            "messages": chat_messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            **settings,
        }
        if tools:
            body["tools"] = list(map(_to_chat_tool, tools))
        if "thinking" in body:
            body["reasoning_effort"] = body.pop("thinking") or "none"
        if output := parameters.output_object:
            schema = {"name": "final_result", "schema": output.json_schema, "strict": output.strict}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        (chunk,) = await self._transport.send_request(self._url, body, {})
        return self._build_response(chunk)

    def _build_response(self, chunk: JsonObject) -> parts.ModelResponse:
        """Convert `chunk`, the whole answer as `ChatReader.get_events` merges it."""
        (choice,) = chunk["choices"]
        delta, provider_name = choice["delta"], sdks.CHAT_PROVIDER_NAME
        response_parts: list[parts.ModelResponsePart] = [
            parts.ThinkingPart(delta[name], id=name, provider_name=provider_name)
            for name in REASONING_FIELDS
            if delta.get(name)
        ]
        if delta["content"]:
            response_parts.append(parts.TextPart(delta["content"]))
        for call in delta["tool_calls"]:  # A model may call a tool that it was not offered.
            function = call["function"]
            part = parts.ToolCallPart(function["name"], function["arguments"], call["id"])
            if extra_content := call.get("extra_content"):
                part.provider_name = provider_name
                part.provider_details = {"extra_content": extra_content}
            response_parts.append(part)
        usage = RequestUsage()
        if counts := chunk["usage"]:
            usage.input_tokens = counts["prompt_tokens"]
            usage.output_tokens = counts["completion_tokens"]
            usage.cache_read_tokens = counts["prompt_tokens_details"]["cached_tokens"]
            usage.details = counts["completion_tokens_details"]
            usage.output_reasoning_tokens = usage.details["reasoning_tokens"]
        return parts.ModelResponse(
            response_parts,
            usage=usage,
            model_name=self._model_id,
            provider_name=provider_name,
            finish_reason=choice["finish_reason"],
        )


def _to_plain_messages(messages: Sequence[parts.ModelMessage]) -> list[JsonObject] | None:
    """Return `messages` in the chat completions format, or None unless they hold only text."""
    chat_messages: list[JsonObject] = []
    for message in messages:
        if isinstance(message, parts.ModelResponse):
            if len(message.parts) != 1 or type(answer := message.parts[0]) is not parts.TextPart:
                return None
            chat_messages.append({"role": "assistant", "content": answer.content})
            continue
        for part in message.parts:
            role, content = _ROLES.get(type(part)), getattr(part, "content", None)
            if role is None or not isinstance(content, str):
                return None
            chat_messages.append({"role": role, "content": content})
    return chat_messages


def _to_chat_tool(tool: ToolDefinition) -> JsonObject:
    function = {
        "name": tool.name,
        "description": tool.description or "",
        "parameters": tool.parameters_json_schema,
    }
    return (tool.metadata or {}).get(VERBATIM_KEY) or {"type": "function", "function": function}


def _iter_chat_messages(message: parts.ModelMessage) -> Iterator[JsonObject]:
    """Convert a message of a logged prefix, or one of the steps and turns that follow it."""
    if original := (message.metadata or {}).get(VERBATIM_KEY):
        yield original
    elif isinstance(message, parts.ModelResponse):
        yield _to_assistant_message(message)
    else:
        for part in message.parts:
            if isinstance(part, parts.ToolReturnPart):
                content = part.model_response_str()
                yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}
            elif isinstance(part, parts.UserPromptPart) and isinstance(part.content, str):
                yield {"role": "user", "content": part.content}
            else:
                raise ProviderError(f"A {part.part_kind} part cannot follow a logged prefix.")


def _to_assistant_message(response: parts.ModelResponse) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": response.text}
    for part in response.parts:
        if isinstance(part, parts.ThinkingPart) and part.id in REASONING_FIELDS:
            message[part.id] = part.content
        elif isinstance(part, parts.ToolCallPart):
            function = {"name": part.tool_name, "arguments": part.args_as_json_str()}
            call = {"id": part.tool_call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call | (part.provider_details or {}))
    return message
