"""Converts the return value of a function, or the reply of an endpoint, to an answer or a score."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from abreast.cases.messages import ChatMessage
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.core.schema import describe_errors
from abreast.core.text import sanitize_json
from abreast.files.values import render_value
from abreast.user_code.models import Answer, Score

_TEXT_KEYS = ("text", "content", "output", "answer", "response", "reply", "message", "result")
_USAGE_KEYS = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "reasoning_tokens": ("reasoning_tokens",),
    "cached_tokens": ("cached_tokens",),
}
_ANSWER_FORMS = "a string, an assistant message, a list of messages, or an Answer"
_SCORE_FORMS = "a boolean, a number, a (result, reason) pair, or a Score"


def convert_answer(value: object) -> Answer:
    """Return `value` as an answer, or raise `InvalidInputError`.

    The keys of a dictionary that are not fields of `Answer` become metadata.
    """
    data = _convert_to_json(value)
    try:
        if isinstance(data, str | int | float):
            fields = {"text": str(data)}
        elif isinstance(data, list):
            fields = _read_messages(data)
        else:
            fields = _read_object(data)
    except AttributeError, LookupError, TypeError, ValidationError:
        raise _create_form_error(value, _ANSWER_FORMS) from None
    return _validate_fields(Answer, fields)


def convert_score(value: object) -> Score:
    """Return `value` as a score, or raise `InvalidInputError`."""
    data, reason = _convert_to_json(value), None
    if isinstance(data, list) and len(data) == 2 and isinstance(data[1], str | None):
        data, reason = data
    if isinstance(data, int | float):
        fields: dict[str, Any] = {"passed" if isinstance(data, bool) else "score": data}
    elif isinstance(data, dict):
        fields = {"passed": _pop_first(data, "passed", "pass", "pass_"), "score": data.get("score")}
        reason = _pop_first(data, "reason", "detail")
    else:
        raise _create_form_error(value, _SCORE_FORMS)
    if reason is not None:
        fields["reason"] = str(reason)[: limits.ERROR_CHARACTERS]
    return _validate_fields(Score, fields)


def _convert_to_json(value: object) -> Any:
    if not isinstance(value, str):
        try:
            value = to_jsonable_python(value, fallback=_convert_object)
        except ValueError as error:
            raise InvalidInputError(f"The result cannot be converted to JSON: {error}") from None
    return sanitize_json(value)


def _convert_object(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    attributes = getattr(value, "__dict__", {})
    return {name: item for name, item in attributes.items() if name[:1] != "_"} or {
        "repr": repr(value)
    }


def _read_object(data: dict[str, Any]) -> dict[str, Any]:
    fields = {
        "usage": _read_usage(_pop_first(data, "usage", "usage_metadata") or {}),
        "cost_usd": _pop_first(data, "cost_usd", "cost"),
    }
    metadata = data.pop("metadata", None) or {}
    if isinstance(choices := data.get("choices"), list) and _is_completion(choices):
        fields |= _read_messages([data.pop("choices")[0]["message"]])
    elif isinstance(data.get("message"), dict):
        fields |= _read_messages([{"role": "assistant"} | data.pop("message")])
    elif "role" in data or isinstance(data.get("content"), list):
        message_keys = ("role", "content", "refusal", "tool_calls", "function_call", "reasoning")
        message = {
            key: data.pop(key) for key in (*message_keys, "reasoning_content") if key in data
        }
        fields |= _read_messages([{"role": "assistant"} | message])
    elif text_key := _find_text_key(data):
        fields |= {"text": data.pop(text_key), "reasoning": data.pop("reasoning", None) or ""}
    elif not data.get("tool_calls"):
        fields |= _read_messages(data.pop("messages"))
    needs_results = data.pop("needs_results", None) or False
    if calls := data.pop("tool_calls", None):
        fields |= {"tool_calls": [*map(_read_call, calls)], "needs_results": needs_results}
    extra_fields = {key: item for key, item in data.items() if item is not None}
    return fields | {"metadata": extra_fields | metadata}


def _is_completion(choices: list[Any]) -> bool:
    return bool(choices) and isinstance(choices[0], dict) and "message" in choices[0]


def _find_text_key(data: dict[str, Any]) -> str | None:
    """Return the key of the answer's text. Raise if `data` has several candidates but no `text`."""
    keys = [key for key in _TEXT_KEYS if isinstance(data.get(key), str)]
    if keys[1:] and keys[0] != "text":
        raise InvalidInputError(
            f"The answer's text could be in `{keys[0]}` or `{keys[1]}`. Return it as `text`, or "
            "set the endpoint's `text_path`."
        )
    return keys[0] if keys else None


def _read_messages(items: list[Any]) -> dict[str, Any]:
    """Return the final text and all tool calls of the messages after the last user message."""
    calls: list[dict[str, Any]] = []
    calls_by_id: dict[str | None, dict[str, Any]] = {}
    fields: dict[str, Any] | None = None
    step_count = 0
    for item in items:
        message = ChatMessage(item)
        if message.role == "assistant":
            step_count += 1
            reasoning = item.get("reasoning_content") or item.get("reasoning") or ""
            fields = {"text": message.text, "reasoning": reasoning}
            if isinstance(item.get("content"), list):
                calls += (
                    {"name": part["name"], "arguments": part.get("input")}
                    for part in item["content"]
                    if isinstance(part, dict) and part.get("type") == "tool_use"
                )
            for call in item.get("tool_calls") or filter(None, [item.get("function_call")]):
                calls.append(_read_call(call))
                calls_by_id[call.get("id")] = calls[-1]
        elif message.role in ("tool", "function"):
            calls_by_id.get(item.get("tool_call_id"), {})["result"] = message.text
        else:
            calls, fields, step_count = [], None, 0
    if fields is None:
        raise InvalidInputError("The result has no assistant message after its last user message.")
    needs_results = bool(calls) and all(call.get("result") is None for call in calls)
    return fields | {"tool_calls": calls, "needs_results": needs_results and step_count == 1}


def _read_call(call: dict[str, Any]) -> dict[str, Any]:
    function, result = call.get("function") or call, call.get("result")
    return {
        "name": function["name"],
        "arguments": _pop_first(function, "arguments", "args", "input"),
        "result": None if result is None else render_value(result),
    }


def _read_usage(usage: dict[str, Any]) -> dict[str, Any]:
    for key in ("prompt_tokens_details", "completion_tokens_details"):
        usage = (usage.get(key) or {}) | usage
    return {field: _pop_first(usage, *keys) for field, keys in _USAGE_KEYS.items()}


def _pop_first(data: dict[str, Any], *keys: str) -> Any:
    """Remove and return the first value of `keys` that is not None."""
    return next((data.pop(key) for key in keys if data.get(key) is not None), None)


def _validate_fields[M: BaseModel](model_type: type[M], fields: dict[str, Any]) -> M:
    try:
        return model_type.model_validate(fields)
    except ValidationError as error:
        reason = describe_errors(error.errors()).removeprefix(": ")
        name = model_type.__name__.lower()
        raise InvalidInputError(f"The {name} is invalid. {reason}.") from None


def _create_form_error(value: object, forms: str) -> InvalidInputError:
    return InvalidInputError(f"Expected {forms}, but got {reprlib.repr(value)}.")
