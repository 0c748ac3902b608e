"""Converts OpenAI-style messages and tool definitions to a request for any provider.

A provider whose `PrefixFormat` is verbatim gets the originals, which the converted objects carry as
metadata. For any other, the conversion repairs what its API would reject.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_json

from abreast.cases.conversation import SYSTEM_ROLES, MessageDict, list_content_parts
from abreast.cases.messages import ChatMessage
from abreast.generation.logged_answers import LoggedCall, pair_calls_with_results
from abreast.generation.reply import SKIPPED_CALL_RESULT
from abreast.providers.plugin import VERBATIM_KEY, PrefixFormat, ProviderError

_OPENING_PROMPT, _CONTINUATION_PROMPT = "Begin.", "Continue."
_INVALID_NAME_PATTERN = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64


def get_function(tool: dict[str, Any]) -> dict[str, Any]:
    """Return the object of the definition `tool` that has its name and parameters."""
    function = tool.get("function")
    return function if isinstance(function, dict) else tool


def get_file_url(part: MessageDict) -> str | None:
    """Return the URL or data URL of the image or file in the content `part`, if it has one."""
    source = part.get("image_url") or part.get("file")
    url = source.get("url") or source.get("file_data") if isinstance(source, dict) else source
    return url if isinstance(url, str) else None


def convert_tool_name(name: str, prefix_format: PrefixFormat) -> str:
    """Return `name` as it is sent. Hosted APIs reject names such as `math.factorial`."""
    if prefix_format.is_verbatim:
        return name
    return _INVALID_NAME_PATTERN.sub("_", name)[:_MAX_NAME_LENGTH]


def convert_tool(tool: dict[str, Any], prefix_format: PrefixFormat) -> ToolDefinition:
    function = get_function(tool)
    if not (function.get("name") or prefix_format.is_verbatim):
        raise ProviderError(f"This provider cannot be given a tool of type {tool.get('type')}.")
    return ToolDefinition(
        name=convert_tool_name(str(function.get("name", "")), prefix_format),
        description=function.get("description"),
        parameters_json_schema=function.get("parameters") or {"type": "object", "properties": {}},
        metadata={VERBATIM_KEY: tool} if prefix_format.is_verbatim else None,
    )


def convert_messages(
    messages: Sequence[MessageDict], prefix_format: PrefixFormat
) -> list[parts.ModelMessage]:
    """Return `messages` as a request. Raise `ProviderError` for content that it cannot hold."""
    if prefix_format.is_verbatim:
        return [_wrap_message(message, prefix_format) for message in messages]
    converted: list[parts.ModelMessage] = []
    steps = pair_calls_with_results(list(map(ChatMessage, messages)), prefix_format.call_id_pattern)
    for message, calls in steps:
        if message.role == "assistant":
            if all(isinstance(item.parts[0], parts.SystemPromptPart) for item in converted):
                converted.append(parts.ModelRequest([parts.UserPromptPart(_OPENING_PROMPT)]))
            converted += _convert_step(message, calls, prefix_format)
        elif message.role in SYSTEM_ROLES:
            if message.text.strip():
                converted.append(parts.ModelRequest([parts.SystemPromptPart(message.text)]))
        elif content := _convert_content(message.root, prefix_format):
            # This includes a tool result without a call, which no API accepts in its own role.
            converted.append(parts.ModelRequest([parts.UserPromptPart(content)]))
    if not converted or not isinstance(
        converted[-1].parts[-1], parts.UserPromptPart | parts.ToolReturnPart
    ):
        converted.append(parts.ModelRequest([parts.UserPromptPart(_CONTINUATION_PROMPT)]))
    return converted


def _wrap_message(message: MessageDict, prefix_format: PrefixFormat) -> parts.ModelRequest:
    """Return a request that is sent as `message`. Its one part only serves to count tokens."""
    other_fields = {
        name: value for name, value in message.items() if name not in ("role", "content")
    }
    content = _convert_content(message, prefix_format)
    if other_fields:
        items = [content] if isinstance(content, str) else content
        content = [*items, to_json(other_fields).decode()]
    return parts.ModelRequest([parts.UserPromptPart(content)], metadata={VERBATIM_KEY: message})


def _convert_step(
    message: ChatMessage, calls: Sequence[LoggedCall], prefix_format: PrefixFormat
) -> Iterator[parts.ModelMessage]:
    response_parts: list[parts.ModelResponsePart] = []
    if message.text.strip():
        response_parts.append(parts.TextPart(message.text))
    results = []
    for call in calls:
        name = convert_tool_name(call.name, prefix_format)
        response_parts.append(parts.ToolCallPart(name, call.arguments, call.id))
        result = call.result.text if call.result else SKIPPED_CALL_RESULT
        results.append(parts.ToolReturnPart(name, result, call.id))
    if response_parts:
        yield parts.ModelResponse(response_parts)
    if results:
        yield parts.ModelRequest(results)


def _convert_content(
    message: MessageDict, prefix_format: PrefixFormat
) -> str | list[parts.UserContent]:
    if isinstance(content := message.get("content"), str):
        return content if content.strip() else ""
    items = (_convert_part(part, prefix_format) for part in list_content_parts(message))
    return [item for item in items if item != ""]


def _convert_part(part: MessageDict, prefix_format: PrefixFormat) -> parts.UserContent:
    if isinstance(text := part.get("text", part.get("refusal")), str):
        return text
    part_type = str(part.get("type"))
    if url := get_file_url(part):
        if url.startswith("data:"):
            try:
                return parts.BinaryContent.from_data_uri(url)
            except ValueError:
                raise ProviderError("A file in the case is not a valid base64 data URL.") from None
        if part_type == "image_url" and prefix_format.accepts_image_urls:
            return parts.ImageUrl(url, media_type="image/jpeg")  # The provider detects the type.
        if part_type == "image_url":
            raise ProviderError(
                "This provider does not fetch an image by its URL, and neither does Abreast. "
                "Put the image in the set as a file or a data URL."
            )
    if prefix_format.is_verbatim:
        return to_json(part).decode()
    raise ProviderError(f"This provider cannot be sent a content part of type {part_type}.")
