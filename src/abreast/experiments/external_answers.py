"""Obtains the answers of external columns from the user's client."""

from collections.abc import Iterable, Sequence
from uuid import uuid5

from pydantic_core import to_json

from abreast.cases.conversation import MessageDict, build_messages
from abreast.cases.messages import ChatMessage, ToolCall, parse_arguments
from abreast.core.model_output import split_reasoning
from abreast.db.pool import Database
from abreast.experiments.answer_sources import load_case_files
from abreast.experiments.cell_writer import CellWriter
from abreast.experiments.cells import CellTurn, PendingCell
from abreast.experiments.models import Design
from abreast.experiments.task_broker import TaskBroker
from abreast.generation.answer import Answer as GeneratedAnswer
from abreast.generation.logged_answers import build_logged_answer
from abreast.generation.models import DEFAULT_MAX_STEPS
from abreast.generation.replay import ToolReplay
from abreast.jobs.queue import Job
from abreast.providers.models import Telemetry
from abreast.tools.toolset import Toolset
from abreast.user_code.models import Answer, AnswerToolCall, AnswerUsage, UploadedAnswer


class _CallError(Exception):
    """The function or endpoint failed. The message is the cell's error."""


class _TurnSteps:
    """The answers that a client has uploaded for one turn."""

    def __init__(self, turn_index: int) -> None:
        self.answers: list[Answer] = []
        self.durations: list[float | None] = []
        self.is_reusable = True
        self.finish_reason: str | None = None
        self._turn_index = turn_index

    def list_messages(self) -> list[MessageDict]:
        return [
            message
            for index, answer in enumerate(self.answers)
            for message in _list_answer_messages(answer, f"call_{self._turn_index}_{index}")
        ]

    def list_calls(self) -> list[AnswerToolCall]:
        return [call for answer in self.answers for call in answer.tool_calls]

    def build_answer(self) -> GeneratedAnswer:
        generated = build_logged_answer([*map(ChatMessage, self.list_messages())])
        for invocation, call in zip(generated.tool_calls, self.list_calls(), strict=True):
            if isinstance(call.arguments, str):
                invocation.state = "error"
                invocation.result = f"The arguments are not a JSON object: {call.arguments[:200]}"
        reasoning = "\n\n".join(answer.reasoning for answer in self.answers if answer.reasoning)
        generated.reasoning_chunks.append(reasoning)
        for step in generated.steps:
            step.reasoning_end = len(reasoning)
        totals = {
            name: _sum_known(getattr(answer.usage, name) for answer in self.answers)
            for name in AnswerUsage.model_fields
        }
        totals["cost_usd"] = _sum_known(answer.cost_usd for answer in self.answers)
        totals["duration_ms"] = _sum_known(self.durations)
        generated.telemetry = Telemetry.model_validate(totals)
        generated.telemetry.finish_reason = self.finish_reason
        return generated


class ExternalAnswerSource:
    """The `AnswerSource` of `python:` and `http:` columns. It writes nothing to the ledger."""

    def __init__(
        self, database: Database, job: Job, design: Design, broker: TaskBroker, writer: CellWriter
    ) -> None:
        self._database = database
        self._job = job
        self._design = design
        self._broker = broker
        self._writer = writer
        self._setup_ids = [column.compute_id(job.user_id) for column in design.columns]

    async def generate_turns(self, cell: PendingCell) -> str | None:
        case = cell.case
        file_data = await load_case_files(self._database, self._job.user_id, case)
        while not cell.is_answered:
            if cell.turns:
                await self._writer.submit_results()
            history = [_list_turn_messages(turn) for turn in cell.turns]
            try:
                steps = await self._request_steps(
                    cell, build_messages(case, cell.setup.context_text, history, file_data)
                )
            except _CallError as error:
                return str(error)
            turn = CellTurn.from_answer(cell, steps.build_answer())
            metadata = {key: item for step in steps.answers for key, item in step.metadata.items()}
            turn.metadata = metadata or None
            cell.append_turn(turn, self._setup_ids[cell.column_index])
            if not steps.is_reusable:
                turn.reuse_key = None
            self._writer.add_turn(turn)
        return None

    async def _request_steps(self, cell: PendingCell, messages: list[MessageDict]) -> _TurnSteps:
        """Request an answer, and then another for as long as the log answers its tool calls."""
        earlier_calls = [call for turn in cell.turns for call in turn.tool_invocations]
        replay = ToolReplay(cell.case, self._design.tool_results, earlier_calls)
        max_steps = cell.setup.settings.max_steps or DEFAULT_MAX_STEPS + replay.count_logged_steps()
        steps, step_messages = _TurnSteps(len(cell.turns)), list[MessageDict]()
        while len(steps.answers) < max_steps:
            upload = await self._request_answer(cell, messages + step_messages)
            if (answer := upload.answer) is None:
                raise _CallError(upload.error)
            inline_reasoning, answer.text = split_reasoning(answer.text)
            answer.reasoning += inline_reasoning
            steps.is_reusable &= upload.is_reusable
            if _is_unlogged_repetition(answer, steps, cell.case.logged):
                return steps
            steps.answers.append(answer)
            steps.durations.append(upload.duration_ms)
            if not (answer.needs_results and answer.tool_calls):
                return steps
            generated = steps.build_answer()
            invocations = generated.tool_calls
            has_next_step = replay.resolve_calls(invocations, len(steps.answers) - 1, Toolset([]))
            for call, invocation in zip(steps.list_calls(), invocations, strict=True):
                call.result = invocation.result
            if not has_next_step:
                return steps
            logged_messages = replay.find_followed_messages(generated.responses, invocations)
            step_messages = logged_messages or steps.list_messages()
        steps.finish_reason = "step_limit"
        return steps

    async def _request_answer(
        self, cell: PendingCell, messages: list[MessageDict]
    ) -> UploadedAnswer:
        column = self._design.columns[cell.column_index]
        result = await self._broker.request_result(
            kind="answer",
            name=column.model_name,
            version=column.version,
            case=cell.case,
            messages=messages,
            conversation_id=str(uuid5(self._job.id, f"{cell.row.index} {cell.column_index}")),
        )
        return UploadedAnswer.model_validate_json(result)


def _is_unlogged_repetition(
    answer: Answer, steps: _TurnSteps, logged: Sequence[ChatMessage]
) -> bool:
    """Return whether `answer` only repeats the previous step's calls, and the log does not.

    A function that only selects tools ignores their results, and would never reach a final text.
    """
    if not (steps.answers and answer.tool_calls):
        return False
    calls, previous_calls = map(_list_call_requests, (answer, steps.answers[-1]))
    made_count = sum(_list_call_requests(step) == calls for step in steps.answers)
    logged_count = sum(message.tool_calls == calls for message in logged)
    return calls == previous_calls and made_count >= logged_count


def _list_call_requests(answer: Answer) -> list[ToolCall]:
    return [
        ToolCall(name=call.name, arguments=parse_arguments(call.arguments))
        for call in answer.tool_calls
    ]


def _sum_known(values: Iterable[float | None]) -> float | None:
    """Return the sum of `values`, or None if any is unknown."""
    items = list(values)
    return None if None in items else sum(filter(None, items))


def _list_turn_messages(turn: CellTurn) -> list[MessageDict]:
    """Return `turn` as history. A call without a result is omitted, as OpenAI's API requires."""
    calls = [
        AnswerToolCall(name=call.tool_name, arguments=call.args, result=call.result)
        for call in turn.tool_invocations
        if call.result is not None
    ]
    answer = Answer.model_construct(text=turn.text, tool_calls=calls)
    return _list_answer_messages(answer, f"call_{turn.turn}")


def _list_answer_messages(answer: Answer, id_prefix: str) -> list[MessageDict]:
    """Return an assistant message with the calls of `answer`, their results, and its final text."""
    call_items: list[MessageDict] = []
    results: list[MessageDict] = []
    for index, call in enumerate(answer.tool_calls):
        call_id, arguments = f"{id_prefix}_{index}", call.arguments
        arguments = arguments if isinstance(arguments, str) else to_json(arguments).decode()
        function = {"name": call.name, "arguments": arguments}
        call_items.append({"id": call_id, "type": "function", "function": function})
        if call.result is not None:
            results.append({"role": "tool", "tool_call_id": call_id, "content": call.result})
    text_message: MessageDict = {"role": "assistant", "content": answer.text}
    if not call_items:
        return [text_message]
    call_message: MessageDict = {"role": "assistant", "content": None, "tool_calls": call_items}
    if answer.needs_results:
        return [call_message | {"content": answer.text or None}, *results]
    return [call_message, *results, text_message]
