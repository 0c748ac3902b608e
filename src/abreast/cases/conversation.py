"""Builds the OpenAI-style messages with which a turn of a case is requested."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import UUID

from abreast.cases import templates
from abreast.cases.messages import ChatMessage
from abreast.cases.models import Case, CaseFile

type MessageDict = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")


class LoggedTurn(NamedTuple):
    """Consecutive user and system messages, and the assistant and tool messages after them."""

    prompts: list[ChatMessage]
    steps: list[ChatMessage]

    def format_prompt(self, user_text: str | None = None) -> str:
        """Join the texts of `prompts`. `user_text` replaces that of the last user message."""
        texts = []
        for message in reversed(self.prompts):
            if message.role != "user":
                texts.append(f"[{message.role}] {message.text}")
            else:
                texts.append(message.text if user_text is None else user_text)
                user_text = None
        return "\n\n".join(filter(None, [*reversed(texts), user_text]))


def split_logged_turns(case: Case) -> list[LoggedTurn]:
    """Split the prefix, without its system prompt, into turns. The last is the one to answer."""
    turns: list[LoggedTurn] = []
    prompt_index = find_prompt_index(case) or 0
    start = len(_list_system_messages(case))
    for index, message in enumerate(case.messages[start:], start):
        is_prompt = message.role not in ("assistant", "tool")
        if not turns or (is_prompt and turns[-1].steps and index <= prompt_index):
            turns.append(LoggedTurn([], []))
        (turns[-1].prompts if is_prompt else turns[-1].steps).append(message)
    return turns


def get_system_prompt(case: Case) -> str:
    """Return the text of the prefix's leading system messages, or else the system column's."""
    if case.messages and (system_messages := _list_system_messages(case)):
        return "\n\n".join(message.text for message in system_messages)
    return case.system or ""


def render_system_prompt(template: str, case: Case) -> str:
    """Return a column's system prompt `template` rendered for `case`, or else the case's own."""
    if "{{" in template:
        template = templates.render_template(template, case.variables)
    return template or get_system_prompt(case)


def find_prompt_index(case: Case) -> int | None:
    """Return the index in `case.messages` of the last user message, or None if there is none."""
    indexes = reversed(range(len(case.messages)))
    return next((index for index in indexes if case.messages[index].role == "user"), None)


def build_messages(
    case: Case,
    system_prompt: str = "",
    earlier_answers: Sequence[str | Sequence[MessageDict]] = (),
    file_data: Mapping[UUID, bytes] | None = None,
) -> list[MessageDict]:
    """Return the messages that request turn `len(earlier_answers)` of `case`.

    `system_prompt`, unless it is empty, replaces the case's. An earlier answer is its text, or its
    assistant and tool messages. `file_data` has the bytes of `case.files` by id. Without it, each
    file is a text part that names the file.
    """
    messages = [message.to_dict() for message in case.messages]
    if (index := find_prompt_index(case)) is not None:
        if case.turns[0] != case.messages[index].text:  # A template replaced the logged prompt.
            messages[index] = _replace_text(messages[index], case.turns[0])
    elif case.turns[0] or case.files or not messages:
        index = len(messages)
        messages.append({"role": "user", "content": case.turns[0]})
    if case.files and index is not None:
        file_parts = [_build_file_part(file, file_data) for file in case.files]
        messages[index]["content"] = file_parts + list_content_parts(messages[index])
    system_count = len(_list_system_messages(case))
    if system_prompt and system_count:
        if system_prompt != get_system_prompt(case):
            messages[:system_count] = [{"role": messages[0]["role"], "content": system_prompt}]
    elif not system_count and (text := system_prompt or case.system):
        messages.insert(0, {"role": "system", "content": text})
    for answer, prompt in zip(earlier_answers, case.turns[1:], strict=False):
        messages += (
            [{"role": "assistant", "content": answer}] if isinstance(answer, str) else answer
        )
        messages.append({"role": "user", "content": prompt})
    return messages


def list_content_parts(message: MessageDict) -> list[MessageDict]:
    """Return the `content` of `message` as a list of typed parts."""
    content = message.get("content")
    parts = content if isinstance(content, list) else filter(None, [ChatMessage(message).text])
    return [part if isinstance(part, dict) else _build_text_part(str(part)) for part in parts]


def _list_system_messages(case: Case) -> list[ChatMessage]:
    return list(takewhile(lambda message: message.role in SYSTEM_ROLES, case.messages))


def _replace_text(message: MessageDict, text: str) -> MessageDict:
    file_parts = [part for part in list_content_parts(message) if "text" not in part]
    return message | {"content": [*file_parts, _build_text_part(text)] if file_parts else text}


def _build_text_part(text: str) -> MessageDict:
    return {"type": "text", "text": text}


def _build_file_part(file: CaseFile, file_data: Mapping[UUID, bytes] | None) -> MessageDict:
    if file_data is None:
        return _build_text_part(f"[Attached file: {file.name}, {file.media_type}]")
    if file.media_type == "text/plain":
        return _build_text_part(f"{file.name}:\n{file_data[file.id].decode('utf-8-sig')}")
    url = f"data:{file.media_type};base64,{b64encode(file_data[file.id]).decode()}"
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": file.name, "file_data": url}}
