"""Defines OpenAI-style chat messages, and the tool calls that they hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import JsonValue, RootModel
from pydantic_core import from_json, to_json

from abreast.core.schema import Output

_TEXT_PART_TYPES = ("text", "input_text", "output_text", "refusal")


class ToolCall(Output):
    name: str
    arguments: dict[str, JsonValue] | None = None
    """Null matches any arguments."""


class RecordedCall(Output):
    """A logged tool call and the result that it got."""

    name: str
    arguments: dict[str, JsonValue] | None
    """Null if the logged arguments are not a JSON object."""
    result: str


class ChatMessage(RootModel[dict[str, Any]]):
    """A message in the format of OpenAI's Chat Completions API, with every field as given."""

    def to_dict(self) -> dict[str, Any]:
        """Return a shallow copy of the message's fields."""
        return dict(self.root)

    @property
    def role(self) -> str:
        return str(self.root["role"])

    @property
    def text(self) -> str:
        """The text of `content`, or of `refusal`. Text parts are joined with newlines."""
        content = self.root.get("content")
        if content is None:
            content = self.root.get("refusal")
        if isinstance(content, list):
            return "\n".join(_iter_part_texts(content))
        if content is None or isinstance(content, str):
            return content or ""
        return to_json(content).decode()

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls in `tool_calls` or in the legacy `function_call`."""
        return [call for _, call in self.iter_calls_with_ids()]

    def iter_calls_with_ids(self) -> Iterator[tuple[str | None, ToolCall]]:
        """Yield each tool call after its ID, which is None for a legacy `function_call`."""
        for call in self.root.get("tool_calls") or ():
            yield call.get("id"), _parse_function(call.get("function") or call)
        if function := self.root.get("function_call"):
            yield None, _parse_function(function)


def parse_arguments(arguments: object) -> dict[str, JsonValue] | None:
    """Return `arguments`, an object or its JSON text, as a dict, or None if it is neither."""
    if isinstance(arguments, str):
        try:
            arguments = from_json(arguments.strip() or "{}")
        except ValueError:
            return None
    return arguments if isinstance(arguments, dict) else None


def _parse_function(function: Mapping[str, Any]) -> ToolCall:
    return ToolCall(name=function["name"], arguments=parse_arguments(function.get("arguments")))


def _iter_part_texts(parts: list[Any]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict) and part.get("type") in _TEXT_PART_TYPES:
            yield str(part.get("text") or part.get("refusal") or "")
