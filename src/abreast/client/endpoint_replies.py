"""Extracts an answer from an endpoint's reply: plain text, JSON, or a stream of JSON events."""

import re
from collections.abc import Mapping
from typing import Any

from abreast.core.errors import InvalidInputError, UnavailableError
from abreast.core.text import parse_json
from abreast.files.values import render_value
from abreast.user_code.conversion import convert_answer
from abreast.user_code.endpoint import parse_path
from abreast.user_code.models import Answer

_JSON_LINES_TYPES = ("application/x-ndjson", "application/jsonl")
_ANSWER_FIELDS = ("usage", "cost_usd", "cost", "tool_calls", "metadata")
_DELTA_PATHS = ("choices[0].delta.content", "message.content", "delta", "text", "content", "token")
_EXCERPT_CHARACTERS = 1000


def _find_value(data: Any, path: str) -> Any:
    return parse_path(path).get_value({"reply": data})


def parse_reply(
    text: str, content_type: str, text_path: str | None, metadata_paths: Mapping[str, str] | None
) -> Answer:
    """Return the answer in the body `text`, or raise `InvalidInputError`."""
    try:
        if content_type == "text/event-stream" or content_type in _JSON_LINES_TYPES:
            value, reply = _join_events(_split_events(text, content_type), text_path)
        elif text_path or metadata_paths or "json" in content_type:
            reply = parse_json(text.encode())
            value = _find_value(reply, text_path) if text_path else reply
        else:
            return convert_answer(text)
        if value is None:
            raise LookupError
        answer = convert_answer(_build_fields(value, reply, text_path, metadata_paths))
    except LookupError:
        reason = (
            f"The reply has no value at {text_path}." if text_path else "The reply has no text."
        )
    except ValueError:
        reason = "The reply is not JSON."
    except InvalidInputError as error:
        reason = f"{error} Set the endpoint's `text_path` to the text."
    else:
        if metadata_paths is not None:
            names = metadata_paths.keys() & answer.metadata.keys()
            answer.metadata = {name: answer.metadata[name] for name in sorted(names)}
        return answer
    raise InvalidInputError(f"{reason}\n\n{text[:_EXCERPT_CHARACTERS]}".rstrip())


def _build_fields(
    value: Any, reply: Any, text_path: str | None, metadata_paths: Mapping[str, str] | None
) -> Any:
    """Combine the text or message `value` with the fields of `reply` that are kept."""
    values = {name: _find_value(reply, path) for name, path in (metadata_paths or {}).items()}
    selected_fields = {name: item for name, item in values.items() if item is not None}
    if value is reply and not text_path:
        return reply | selected_fields if isinstance(reply, dict) else reply
    other_fields = _remove_path(reply, parse_path(text_path or "").steps) or {}
    other_fields = (other_fields if isinstance(other_fields, dict) else {}) | selected_fields
    fields = {name: other_fields.pop(name) for name in _ANSWER_FIELDS if name in other_fields}
    fields["metadata"] = other_fields | (fields.get("metadata") or {})
    if isinstance(value, dict) and "role" in value:
        return fields | {"message": value}
    return fields | {"text": render_value(value)}


def _remove_path(data: Any, segments: tuple[str, ...]) -> Any:
    """Return `data` without the value at `segments`. A list on that path is removed whole."""
    if not segments:
        return data
    if not isinstance(data, dict) or segments[0] not in data:
        return None if isinstance(data, list) else data
    remainder = _remove_path(data[segments[0]], segments[1:]) if segments[1:] else None
    other_fields = {name: item for name, item in data.items() if name != segments[0]}
    return other_fields | ({segments[0]: remainder} if remainder else {})


def _split_events(text: str, content_type: str) -> list[str]:
    text = text.replace("\r\n", "\n")
    if content_type in _JSON_LINES_TYPES:
        return [line for line in text.split("\n") if line.strip()]
    events = (re.findall(r"^data: ?(.*)", block, re.MULTILINE) for block in text.split("\n\n"))
    return ["\n".join(lines) for lines in events if lines and lines != ["[DONE]"]]


def _join_events(events: list[str], text_path: str | None) -> tuple[Any, dict[str, Any]]:
    """Return the assistant message of a stream, and the last value of each of its other fields."""
    try:
        objects = [parse_json(event.encode()) for event in events]
    except ValueError:
        objects = []
    if not objects or not all(isinstance(item, dict) for item in objects):
        if not text_path and not any(event.startswith('{"') for event in events):
            is_quoted = objects and all(isinstance(item, str) for item in objects)
            return "".join(objects if is_quoted else events) if events else None, {}
        objects = [parse_json(event.encode()) for event in events if event.startswith("{")]
    chunks: list[str] = []
    fields: dict[str, Any] = {}
    calls: dict[int, dict[str, str]] = {}
    for event in objects:
        if event.get("error"):
            raise UnavailableError(f"The stream failed: {render_value(event['error'])}")
        for delta in _find_value(event, "choices[0].delta.tool_calls") or ():
            call = calls.setdefault(delta.get("index", 0), {"name": "", "arguments": ""})
            for name in call:
                call[name] += (delta.get("function") or {}).get(name) or ""
        for path in [text_path] if text_path else _DELTA_PATHS:
            if isinstance(chunk := _find_value(event, path), str):
                chunks.append(chunk)
                event = _remove_path(event, parse_path(path).steps)
                break
        fields |= {name: item for name, item in event.items() if item and name != "choices"}
    message = {"role": "assistant", "content": "".join(chunks), "tool_calls": [*calls.values()]}
    return message if chunks or calls else None, fields
