"""Splits a logged conversation into the prefix that is replayed and the log's own answer."""

from dataclasses import dataclass
from typing import Any

from abreast.cases import message_formats
from abreast.cases.fields import decode_container, is_blank, to_list
from abreast.cases.messages import ChatMessage, RecordedCall, ToolCall
from abreast.cases.models import Cells, Layout
from abreast.core.errors import InvalidInputError
from abreast.files.values import render_value

_WEIGHT_KEY = "weight"
"""A fine-tuning annotation, which is not sent. A message of weight 0 is not a good answer."""


@dataclass(frozen=True)
class Log:
    messages: list[ChatMessage]
    answer_index: int
    """The index of the first message after the prefix of the last turn."""
    step_indexes: list[int]
    """The indexes of the assistant messages that `each_turn` makes cases of."""

    def split_messages(self, step: int | None) -> tuple[list[ChatMessage], list[ChatMessage]]:
        """Return the prefix and the logged answer of the message at `step`, or of the last turn."""
        if step is None:
            return self.messages[: self.answer_index], self.messages[self.answer_index :]
        if step not in self.step_indexes:
            raise InvalidInputError("Its step is not an assistant message of its conversation.")
        return self.messages[:step], [self.messages[step]]

    def list_recorded_calls(self, prefix_length: int) -> list[RecordedCall]:
        """Return the calls that have results, starting with those after the prefix."""
        earlier_calls, later_calls = list[RecordedCall](), list[RecordedCall]()
        pending_calls: list[tuple[str | None, ToolCall]] = []
        for index, message in enumerate(self.messages):
            if message.role != "tool":
                pending_calls = list(message.iter_calls_with_ids()) or pending_calls
                continue
            call_id = message.root["tool_call_id"]
            pending_calls.remove(entry := next(e for e in pending_calls if e[0] == call_id))
            call = RecordedCall(
                name=entry[1].name, arguments=entry[1].arguments, result=message.text
            )
            (earlier_calls if index < prefix_length else later_calls).append(call)
        return later_calls + earlier_calls


def find_conversation(layout: Layout, cells: Cells) -> list[Any] | None:
    """Return the row's prompt as a list of messages, or None if it is text."""
    if layout.version == 1 or len(layout.prompts) != 1:
        return None
    value = layout.get_value(cells, field := layout.prompts[0])
    if field not in cells:  # The upload decodes only whole columns.
        value = decode_container(value)
    if isinstance(value, str) or not value:
        return None
    if message_formats.is_conversation(items := to_list(value)):
        return items
    if message_formats.holds_messages(items):
        if len(items) > 1:
            raise InvalidInputError(
                f"Its {field} has a list of messages for each of {len(items)} turns. Join them "
                "with the assistant's messages into one list, or list the prompts as texts."
            )
        return to_list(items[0])
    if all(isinstance(item, dict) and item.get("type") in ("text", "image_url") for item in items):
        return [{"role": "user", "content": items}]
    return None


def parse_log(layout: Layout, cells: Cells, conversation: list[Any]) -> Log:
    """Join the row's history, its `conversation` and its logged response."""
    request = [*list_history(layout, cells), *conversation]
    reply = list_reply(layout.get_value(cells, layout.logged))
    messages = message_formats.parse_messages(request)
    request_length = len(messages)
    if reply:
        combined = message_formats.parse_messages(request + reply)
        # A log may hold its answer both in the conversation and in a column.
        is_repeated = messages and _get_content(combined[-1]) == _get_content(messages[-1])
        if not (is_repeated and messages[-1].role == "assistant"):
            messages = combined
    weights = [message.root.pop(_WEIGHT_KEY, None) for message in messages]
    roles = [message.role for message in messages]
    user_indexes = [index for index, role in enumerate(roles) if role == "user"]
    # Some evaluation sets put the whole question in a system message.
    first_index = user_indexes[0] if user_indexes else 0
    if not user_indexes and (not roles or roles[0] not in ("system", "developer")):
        raise InvalidInputError("Its conversation has no user message.")
    answer_index = (user_indexes[-1] if user_indexes else 0) + 1
    while answer_index < len(roles) and roles[answer_index] in ("system", "developer"):
        answer_index += 1
    ends_with_result = roles[request_length - 1] == "tool"
    if len(messages) > request_length or (ends_with_result and _has_expected(layout, cells)):
        answer_index = request_length
    step_indexes = [
        index
        for index, role in enumerate(roles)
        if role == "assistant" and index > first_index and weights[index] != 0
    ]
    return Log(messages, answer_index, step_indexes)


def list_history(layout: Layout, cells: Cells) -> list[Any]:
    """Return the messages before the prompt. A pair of texts is a prompt and its answer."""
    items: list[Any] = []
    for item in to_list(decode_container(layout.get_value(cells, layout.history))):
        if isinstance(item, list) and len(item) == 2:
            items += {"role": "user", "content": item[0]}, {"role": "assistant", "content": item[1]}
        else:
            items.append(item)
    return items


def list_reply(value: Any) -> list[Any]:
    """Return the messages of a logged response: a text, a message or a provider's response body."""
    if is_blank(value):
        return []
    if messages := message_formats.find_reply_messages(decode_container(value)):
        # Some logs repeat the conversation before the answer.
        user_indexes = [
            index
            for index, item in enumerate(messages)
            if isinstance(item, dict) and item.get("role") == "user"
        ]
        return messages[max(user_indexes, default=-1) + 1 :]
    if isinstance(value, dict) and ("status_code" in value or value.get("error")):
        return []  # The logged request failed.
    return [{"role": "assistant", "content": render_value(value)}]


def get_final_text(logged: list[ChatMessage]) -> str | None:
    """Return the text that ends a logged answer, or None if it ends in a call or a result."""
    if logged and (last := logged[-1]).role == "assistant" and not last.root.get("tool_calls"):
        return last.text if last.text.strip() else None
    return None


def _get_content(message: ChatMessage) -> tuple[str, list[ToolCall]]:
    return message.text.strip(), message.tool_calls


def _has_expected(layout: Layout, cells: Cells) -> bool:
    fields = [layout.expected_calls, *(() if layout.is_expected_from_log else layout.expected)]
    return any(not is_blank(layout.get_value(cells, field)) for field in fields)
