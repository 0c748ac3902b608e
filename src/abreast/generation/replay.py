"""Answers a model's tool calls from a log or from canned results, without executing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from abreast.cases.conversation import MessageDict
from abreast.cases.messages import RecordedCall, ToolCall
from abreast.cases.models import Case
from abreast.files.values import render_value
from abreast.generation.answer import Answer
from abreast.generation.logged_answers import build_logged_answer, pair_calls_with_results
from abreast.generation.prefix import get_function
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import Toolset


@dataclass(frozen=True)
class ToolReplay:
    """The tool policy of one answer in an experiment. Only reads of a tool source are executed."""

    case: Case
    canned_results: Mapping[str, JsonValue]
    earlier_calls: Sequence[ToolInvocation] = ()
    """The calls of the cell's earlier turns."""

    @cached_property
    def logged_tool_names(self) -> list[str]:
        return [str(get_function(tool).get("name", "")) for tool in self.case.tools]

    def count_logged_steps(self) -> int:
        return sum(message.role == "assistant" for message in self.case.logged)

    def is_simulated(self, name: str, toolset: Toolset) -> bool:
        """Return whether a call of `name` bypasses `toolset`, the set-up's own tools."""
        if name in self.logged_tool_names or not toolset.definitions:
            return True
        return not toolset.has_tool(name) and (
            name in self.canned_results
            or any(call.name == name for call in self.case.recorded_calls)
        )

    def resolve_calls(self, calls: Sequence[ToolInvocation], step: int, toolset: Toolset) -> bool:
        """Give the `calls` of `step` their results, in place. Return whether the answer goes on.

        `calls` are all of the answer's calls. A read of `toolset` that has no other result stays
        `running`, unless the answer ends.
        """
        is_ended = False
        for index, call in enumerate(calls):
            if call.step != step:
                continue
            if call.state == "error":  # The set-up's own tools report their errors to the model.
                is_ended |= self.is_simulated(call.tool_name, toolset)
            elif (result := self._find_result(call, calls[:index])) is not None:
                call.state, call.result = "result", result
            elif call.state != "running":
                call.state, is_ended = "skipped", True
        if is_ended := is_ended or self._has_completed_step(calls):
            for call in calls:
                if call.is_open:
                    call.state = "skipped"
        return not is_ended

    def build_logged_answer(self) -> Answer:
        """Return the log's own answer. The results of a step's calls follow it in the log."""
        answer = build_logged_answer(self.case.logged)
        if self.case.is_step:
            self.resolve_calls(answer.tool_calls, 0, Toolset([]))
        return answer

    def find_followed_messages(
        self, responses: Sequence[ModelResponse], calls: Sequence[ToolInvocation]
    ) -> list[MessageDict] | None:
        """Return the logged messages that `responses` and the results of `calls` repeat.

        Return None if they differ in more than ids and formatting, or if a response has reasoning
        or a signature that its provider needs back.
        """
        steps = pair_calls_with_results(self.case.logged)[: len(responses)]
        if len(steps) < len(responses) or self.earlier_calls:
            return None
        for step, (response, (message, logged_calls)) in enumerate(
            zip(responses, steps, strict=True)
        ):
            step_calls = [call for call in calls if call.step == step]
            if not (
                all(
                    isinstance(part, TextPart | ToolCallPart) and not part.provider_details
                    for part in response.parts
                )
                and (response.text or "").strip() == message.text.strip()
                and len(step_calls) == len(logged_calls)
                and all(
                    _is_match(call, logged_call)
                    and logged.result
                    and logged.result.text == call.result
                    for call, logged_call, logged in zip(
                        step_calls, message.tool_calls, logged_calls, strict=True
                    )
                )
            ):
                return None
        message_count = len(steps) + len(calls)
        return [message.to_dict() for message in self.case.logged[:message_count]]

    def _find_result(
        self, call: ToolInvocation, previous_calls: Sequence[ToolInvocation]
    ) -> str | None:
        """Return the result of `call`. A repeated call gets the log's successive results.

        A call that the log has only in its prefix gets the latest of those results.
        """
        recorded_calls = self.case.recorded_calls
        later_count = len(recorded_calls) - sum(
            message.role == "tool" for message in self.case.messages
        )
        if matches := [item for item in recorded_calls[:later_count] if _is_match(call, item)]:
            repeat_count = sum(
                _is_match(previous_call, matches[0])
                for previous_call in (*self.earlier_calls, *previous_calls)
            )
            return matches[min(repeat_count, len(matches) - 1)].result
        if matches := [item for item in recorded_calls[later_count:] if _is_match(call, item)]:
            return matches[-1].result
        if call.tool_name in self.canned_results:
            result = self.canned_results[call.tool_name]
            return "null" if result is None else render_value(result)
        return None

    def _has_completed_step(self, calls: Sequence[ToolInvocation]) -> bool:
        """Return whether the case is a step whose logged calls are all among `calls`."""
        if not (self.case.is_step and (logged_calls := self.case.logged[0].tool_calls)):
            return False
        return all(
            sum(_is_match(call, logged_call) for call in calls) >= logged_calls.count(logged_call)
            for logged_call in logged_calls
        )


def _is_match(call: ToolInvocation, logged_call: ToolCall | RecordedCall) -> bool:
    return call.tool_name == logged_call.name and _is_equal_json(call.args, logged_call.arguments)


def _is_equal_json(left: object, right: object) -> bool:
    """Compare two JSON values. Unlike `==`, this tells `true` from `1`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(
            _is_equal_json(value, right[key]) for key, value in left.items()
        )
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_is_equal_json, left, right, strict=True))
    return left == right and isinstance(left, bool) == isinstance(right, bool)
