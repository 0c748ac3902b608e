"""Converts logged messages and tool definitions to the format of OpenAI's Chat Completions API.

Messages that already have that format are not changed. The other formats are the legacy
`function_call`, OpenAI's Responses API, Anthropic, Gemini, ShareGPT and LangChain.
"""

import json
from collections.abc import Iterator
from typing import Any

from abreast.cases.fields import decode_container, is_blank, to_list
from abreast.cases.messages import ChatMessage, ToolCall, parse_arguments
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value

type Message = dict[str, Any]

_ROLES_BY_ALIAS = {
    "system": "system",
    "developer": "developer",
    **dict.fromkeys(["user", "human", "prompter", "customer"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "ai", "bot", "model", "agent"], "assistant"),
    **dict.fromkeys(["bing", "bard", "chatbot"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "ipython", "function_response"], "tool"),
    **dict.fromkeys(["function_call", "tool_call"], "function_call"),
}
_BODY_KEYS = ("content", "parts", "text", "value", "tool_calls", "function_call", "refusal")
_ITEM_TYPES = ("function_call", "function_call_output", "reasoning")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_JSON_TYPES = {
    **{
        name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")
    },
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "float": "number",
    "str": "string",
    "int": "integer",
    "bool": "boolean",
}
_REPLY_KEYS = ("body", "response", "message", "messages", "output", "choices", "candidates")


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value or "from" in value:
        return any(key in value for key in _BODY_KEYS)
    type_name = value.get("type")
    return type_name in _ITEM_TYPES or (
        type_name in ("human", "ai", "system", "tool") and ("content" in value or "data" in value)
    )


def is_conversation(value: object) -> bool:
    """Return whether `value` is a list that starts with a message of a known role."""
    if not (isinstance(value, list) and value and is_message(first := value[0])):
        return False
    return first.get("type") in _ITEM_TYPES or _find_role(first) is not None


def holds_messages(value: object) -> bool:
    """Return whether `value` is a message, a conversation, or a list of each turn's messages."""
    items = to_list(value)
    return is_conversation(items) or any(map(is_conversation, items[:1]))


def parse_messages(items: list[Any]) -> list[ChatMessage]:
    """Convert `items`, and give every tool call and every result of one an ID."""
    if len(items) > limits.MESSAGES_PER_CASE:
        raise InvalidInputError(f"It has more than {limits.MESSAGES_PER_CASE:,} messages.")
    messages: list[Message] = []
    pending_calls: list[Message] = []
    for number, item in enumerate(items, 1):
        if not is_message(item):
            raise InvalidInputError(f"Its message {number} needs a role and content.")
        for message in _convert_message(item, number):
            if calls := message.get("tool_calls"):
                if message["role"] != "assistant":
                    raise InvalidInputError(
                        f"Its message {number} has tool calls, but is not the assistant's."
                    )
                message["tool_calls"] = calls = [
                    _convert_call(call, f"call{number:05}{index:02}")
                    for index, call in enumerate(to_list(decode_container(calls)))
                ]
                # Each parallel call of the Responses API is an item of its own.
                if item.get("type") == "function_call" and _has_role(messages[-1:], "assistant"):
                    messages[-1]["tool_calls"] = [*(messages[-1].get("tool_calls") or ()), *calls]
                    pending_calls += calls
                    continue
                pending_calls = list(calls)
            elif message["role"] == "tool":
                _link_result(message, pending_calls, number)
            messages.append(message)
    return list(map(ChatMessage, messages))


def find_reply_messages(value: Any) -> list[Any] | None:
    """Return the messages in a provider's response body, or None if `value` is not one."""
    if is_conversation(value):
        return list(value)
    if is_conversation([value]):
        return [value]
    if isinstance(value, dict):
        for key in (*_REPLY_KEYS, "content"):
            child = decode_container(value.get(key))
            if key in ("choices", "candidates") and isinstance(child, list) and child:
                child = child[0]
            if messages := find_reply_messages(child):
                return messages
    return None


def parse_tools(value: Any) -> list[dict[str, Any]]:
    """Convert a list of tool definitions, or its JSON text."""
    definitions = [
        definition
        for item in map(decode_container, to_list(decode_container(value)))
        for definition in _list_declarations(item)
    ]
    if len(definitions) > limits.TOOLS_PER_CASE:
        raise InvalidInputError(f"It has more than {limits.TOOLS_PER_CASE} tools.")
    return list(map(_convert_tool, definitions))


def parse_calls(value: Any) -> list[ToolCall]:
    """Parse expected calls: objects with a name and perhaps arguments, or names alone."""
    value = decode_container(value)
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    return list(map(_parse_call, to_list(value)))


def _parse_call(item: Any) -> ToolCall:
    if isinstance(item, str) and item.replace("-", "_").replace(".", "_").isidentifier():
        return ToolCall(name=item)
    name, arguments = _split_call(item)
    if arguments is not None and (arguments := parse_arguments(arguments)) is None:
        raise InvalidInputError(f"The arguments of its expected call {name} are not a JSON object.")
    return ToolCall(name=name, arguments=arguments)


def _split_call(call: Any) -> tuple[str, Any]:
    """Return the name and the arguments of `call`. The latter are None if they are absent."""
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not (isinstance(call, dict) and isinstance(call.get("name"), str) and call["name"]):
        raise InvalidInputError(f"A tool call needs a `name`, but is: {render_value(call)[:100]}")
    return call["name"], next((call[key] for key in _ARGUMENT_KEYS if key in call), None)


def _has_role(messages: list[Message], role: str) -> bool:
    return any(message["role"] == role for message in messages)


def _find_role(item: Message) -> str | None:
    alias = item.get("role") or item.get("from") or item.get("type")
    return _ROLES_BY_ALIAS.get(str(alias).casefold().replace("-", "_"))


def _convert_message(item: Message, number: int) -> Iterator[Message]:
    match item.get("type"):
        case "reasoning":
            return
        case "function_call":
            call = item | {"id": item.get("call_id")}
            yield {"role": "assistant", "content": None, "tool_calls": [call]}
            return
        case "function_call_output":
            yield _build_result(item.get("call_id"), item.get("output"))
            return
    if not (role := _find_role(item)):
        alias = render_value(item.get("role") or item.get("from"))[:50]
        raise InvalidInputError(
            f"Its message {number} has the role `{alias}`, not system, user, assistant or tool."
        )
    if "role" in item and "content" in item and item.get("type") != "message":
        message = item | {"role": role}
    else:
        body = item["data"] if isinstance(item.get("data"), dict) else item
        content = next((body[key] for key in _BODY_KEYS[:4] if key in body), None)
        kept_keys = ("tool_calls", "function_call", "tool_call_id", "name", "refusal", "weight")
        message = {"role": role} | ({} if content is None else {"content": content})
        message |= {key: body[key] for key in kept_keys if body.get(key) is not None}
    if role == "function_call":
        message |= {"role": "assistant", "content": None, "tool_calls": message.get("content")}
    elif function := message.get("function_call"):
        del message["function_call"]
        message["tool_calls"] = message.get("tool_calls") or [decode_container(function)]
    content = message.get("content")
    if isinstance(content, list) and all(
        isinstance(part, dict) and (role != "tool" or part.get("type") == "text")
        for part in content
    ):
        yield from _convert_parts(message, content)
        return
    if not isinstance(content, str | None):
        message["content"] = render_value(content)
    yield message


def _convert_parts(message: Message, parts: list[Message]) -> Iterator[Message]:
    """Yield the tool results in `parts` as messages, and then `message` with the other parts."""
    content, calls, has_results = [], [], False
    for part in parts:
        type_name = part.get("type")
        if call := part if type_name == "tool_use" else _get_either(part, "function_call"):
            calls.append(call)
        elif type_name == "tool_result":
            has_results = True
            text = ChatMessage({"content": part.get("content")}).text
            yield _build_result(part.get("tool_use_id"), text)
        elif isinstance(result := _get_either(part, "function_response"), dict):
            has_results = True
            yield _build_result(result.get("id"), result.get("response"), result.get("name"))
        elif type_name not in ("thinking", "redacted_thinking") and not part.get("thought"):
            content.append(_convert_part(part))
    if calls:
        yield message | {"content": content or None, "tool_calls": calls}
    elif content or not has_results:
        yield message | {"content": content}


def _convert_part(part: Message) -> Message:
    if part.get("type") in (None, "input_text", "output_text") and "text" in part:
        return {"type": "text", "text": render_value(part["text"])}
    if part.get("type") == "input_image":
        return {"type": "image_url", "image_url": {"url": part.get("image_url")}}
    source = part.get("source") or _get_either(part, "inline_data")
    if not isinstance(source, dict):
        return part
    if source.get("type") == "text":
        return {"type": "text", "text": render_value(source.get("data"))}
    media_type = source.get("media_type") or _get_either(source, "mime_type")
    url = source.get("url") or f"data:{media_type};base64,{source.get('data')}"
    if part.get("type") == "document" or media_type == "application/pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _get_either(item: Message, key: str) -> Any:
    """Return the value of the two-word `key`, in snake case or in camel case."""
    first_word, second_word = key.split("_")
    return item.get(key) or item.get(first_word + second_word.title())


def _build_result(call_id: object, result: Any, name: object = None) -> Message:
    message = {"role": "tool", "tool_call_id": call_id, "content": render_value(result)}
    return message | {"name": name} if name else message


def _convert_call(call: Any, default_id: str) -> Message:
    name, arguments = _split_call(call)
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    is_native = isinstance(call.get("function"), dict)
    converted: Message = (
        call if is_native else {"id": None, "type": "function", "function": {"name": name}}
    )
    function = converted["function"] | {"arguments": arguments}
    return converted | {"id": str(call.get("id") or default_id), "function": function}


def _link_result(message: Message, pending_calls: list[Message], number: int) -> None:
    """Remove the call that `message` answers from `pending_calls`, and set its ID in `message`."""
    if call_id := message.get("tool_call_id"):
        matches = [call for call in pending_calls if call["id"] == str(call_id)]
    else:
        name = message.get("name")
        matches = [call for call in pending_calls if call["function"]["name"] == name]
        matches = matches or pending_calls
    if not matches:
        raise InvalidInputError(f"Its message {number} is a tool result that follows no such call.")
    message["tool_call_id"] = matches[0]["id"]
    pending_calls.remove(matches[0])


def _list_declarations(item: Any) -> list[Any]:
    declarations = isinstance(item, dict) and _get_either(item, "function_declarations")
    return to_list(declarations) if declarations else [item]


def _convert_python_types(schema: Any) -> Any:
    """Return `schema` with JSON Schema's types. A type that has no equivalent is omitted."""
    if not isinstance(schema, dict):
        return schema
    converted = dict(schema)
    if isinstance(name := schema.get("type"), str):
        del converted["type"]
        if json_type := _JSON_TYPES.get(name.casefold()):
            converted["type"] = json_type
    if "items" in schema:
        converted["items"] = _convert_python_types(schema["items"])
    if isinstance(properties := schema.get("properties"), dict):
        converted["properties"] = {k: _convert_python_types(v) for k, v in properties.items()}
    return converted


def _convert_tool(tool: Any) -> dict[str, Any]:
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise InvalidInputError(
            f"A tool must be a function with a `name`, but is: {render_value(tool)[:100]}"
        )
    if function is not tool:
        converted: Message = {"type": "function"} | tool
    else:
        function = {
            "parameters" if key == "input_schema" else key: value
            for key, value in tool.items()
            if key in ("name", "description", "parameters", "input_schema", "strict")
        }
        converted = {"type": "function", "function": function}
        if isinstance(schema := function.get("parameters"), dict) and schema.get("type") == "dict":
            # BFCL has Python's types and dotted names, both of which providers reject.
            function["name"] = function["name"].replace(".", "_")
            function["parameters"] = _convert_python_types(schema)
    if isinstance(parameters := function.get("parameters"), dict | None):
        return converted
    if not isinstance(schema := decode_container(parameters), dict) and not is_blank(schema):
        raise InvalidInputError(f"The parameters of its tool {function['name']} are not a schema.")
    return converted | {"function": function | {"parameters": schema or {}}}
