"""Pairs logged tool calls with their results, and converts logged messages to an `Answer`."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from abreast.cases.messages import ChatMessage
from abreast.generation.answer import Answer
from abreast.generation.models import Step
from abreast.providers.models import Telemetry
from abreast.providers.plugin import PORTABLE_CALL_ID_PATTERN
from abreast.tools.models import ToolInvocation


@dataclass(slots=True)
class LoggedCall:
    id: str
    """The logged id, or a replacement if that is missing, repeated or invalid."""
    logged_id: str | None
    name: str
    arguments: dict[str, Any]
    result: ChatMessage | None = None


def pair_calls_with_results(
    messages: Sequence[ChatMessage], id_pattern: str = PORTABLE_CALL_ID_PATTERN
) -> list[tuple[ChatMessage, list[LoggedCall]]]:
    """Return each of `messages` with its calls. A call's result is not listed on its own."""
    steps: list[tuple[ChatMessage, list[LoggedCall]]] = []
    latest_calls: list[LoggedCall] = []
    used_ids: set[str] = set()
    for message in messages:
        if message.role == "tool":
            result_id = message.root.get("tool_call_id")
            open_calls = (call for call in latest_calls if call.result is None)
            if answered := next((call for call in open_calls if call.logged_id == result_id), None):
                answered.result = message
                continue
        calls = []
        for logged_id, call in message.iter_calls_with_ids():
            call_id = str(logged_id or "")
            if call_id in used_ids or not re.fullmatch(id_pattern, call_id):
                call_id = hashlib.sha256(f"{len(used_ids)} {call_id}".encode()).hexdigest()[:9]
            used_ids.add(call_id)
            calls.append(LoggedCall(call_id, logged_id, call.name, call.arguments or {}))
        latest_calls = calls or latest_calls
        steps.append((message, calls))
    return steps


def build_logged_answer(
    messages: Sequence[ChatMessage], *, always_record_steps: bool = False
) -> Answer:
    """Return the complete answer that has a step for each assistant message in `messages`.

    A single step without calls is recorded only with `always_record_steps`.
    """
    answer = Answer(status="complete", telemetry=Telemetry(cost_usd=0))
    for message, calls in pair_calls_with_results(messages):
        if message.role != "assistant":
            continue
        if text := message.text:
            answer.content_chunks.append("\n\n" + text if answer.content_chunks else text)
        answer.tool_calls += (
            ToolInvocation(
                tool_call_id=call.id,
                tool_name=call.name,
                args=call.arguments,
                result=call.result and call.result.text,
                state="result" if call.result else "skipped",
                step=len(answer.responses),
            )
            for call in calls
        )
        call_parts = [ToolCallPart(call.name, call.arguments, call.id) for call in calls]
        answer.responses.append(ModelResponse([*([TextPart(text)] if text else []), *call_parts]))
        step = Step(
            index=len(answer.steps),
            content_end=len(answer.content),
            reasoning_end=0,
            telemetry=Telemetry(),
        )
        answer.steps.append(step)
    if len(answer.steps) == 1 and not (answer.tool_calls or always_record_steps):
        answer.steps.clear()
    return answer
