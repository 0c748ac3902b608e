"""Generates the missing turns of a cell."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext

from abreast.cases.conversation import build_messages
from abreast.core.errors import AbreastError
from abreast.experiments.answer_sources import load_case_files
from abreast.experiments.cell_writer import CellWriter
from abreast.experiments.cells import CellTurn, PendingCell, PendingRow
from abreast.experiments.models import Design
from abreast.experiments.shared_tools import SharedToolRunner
from abreast.experiments.stopping import RunStoppedError
from abreast.generation.answer import Answer
from abreast.generation.generate import generate_answer
from abreast.generation.hooks import DEFAULT_HOOKS, GenerationHooks
from abreast.generation.replay import ToolReplay
from abreast.generation.request_builder import Conversation, HistoryTurn, PromptContent, PromptFile
from abreast.generation.spending import Attribution
from abreast.jobs.queue import Job
from abreast.providers.failures import StreamInterruptedError
from abreast.turns.quota import UserQuota
from abreast.turns.services import TurnServices

_RETRY_DELAY_SECONDS = 2


class CellGenerator:
    """The `AnswerSource` of the columns that are models."""

    def __init__(
        self,
        services: TurnServices,
        quota: UserQuota,
        job: Job,
        design: Design,
        writer: CellWriter,
        admit_turn: Callable[[PendingRow, int], Awaitable[None]],
    ) -> None:
        """Create a generator that awaits `admit_turn` with the row and index of each turn."""
        self._services = services
        self._writer = writer
        self._admit_turn = admit_turn
        self._setup_ids = [column.compute_id(job.user_id) for column in design.columns]
        self._tool_results = design.tool_results
        self._attribution = Attribution(
            job.user_id, "experiment", job.id, quota.get_experiment_stream_limit(job.user_id)
        )
        self._stream_slots = quota.get_experiment_semaphore(job.user_id) or nullcontext()

    async def generate_turns(self, cell: PendingCell) -> str | None:
        """Append the missing answers to `cell.turns`, and add each to the writer as it ends.

        Return the error that ended the cell early, if any. Raise `RunStoppedError` for an error
        that is not the model's.
        """
        row, column_index, case = cell.row, cell.column_index, cell.case
        for turn_index in range(len(cell.turns), len(case.turns)):
            has_other_content = not turn_index and (case.messages or case.files)
            if not (case.turns[turn_index].strip() or has_other_content):
                return "The prompt is empty in this row."
            if turn_index:
                await self._writer.submit_results()
            await self._admit_turn(row, turn_index)
            answer = await self._generate_answer(cell)
            # The base class reports a defect that this one request triggered.
            if answer.failure and not (
                answer.is_model_failure or type(answer.failure) is AbreastError
            ):
                raise RunStoppedError.from_error(answer.failure)
            turn = CellTurn.from_answer(cell, answer)
            self._writer.add_turn(turn)
            if answer.failure:
                return answer.error or "It failed."
            cell.append_turn(turn, self._setup_ids[column_index])
        return None

    async def _build_conversation(self, cell: PendingCell) -> Conversation:
        case, setup = cell.case, cell.setup
        file_data = await load_case_files(self._services.database, self._attribution.user_id, case)
        files = [PromptFile(file.name, file.media_type, file_data[file.id]) for file in case.files]
        prompts = [PromptContent(case.turns[0], files)]
        prompts += map(PromptContent, case.turns[1 : len(cell.turns) + 1])
        history = [
            HistoryTurn(prompt, turn.build_reply(), setup.model_name)
            for prompt, turn in zip(prompts, cell.turns, strict=False)
        ]
        conversation = Conversation(prompts[-1], history)
        if case.messages or case.tools:
            conversation.prefix = build_messages(case, setup.context_text, (), file_data)
        return conversation

    async def _generate_answer(self, cell: PendingCell) -> Answer:
        setup, tool_runner = cell.setup, DEFAULT_HOOKS.tool_runner
        if setup.tools:
            tool_runner = cell.row.tool_runners.setdefault(len(cell.turns), SharedToolRunner())
        earlier_calls = [call for turn in cell.turns for call in turn.tool_invocations]
        replay = ToolReplay(cell.case, self._tool_results, earlier_calls)
        hooks = GenerationHooks(tool_runner=tool_runner, replay=replay)
        conversation = await self._build_conversation(cell)
        services, attribution = self._services, self._attribution
        for attempt in range(StreamInterruptedError.MAX_ATTEMPTS):
            if attempt > 1:
                await asyncio.sleep(_RETRY_DELAY_SECONDS)
            answer = Answer()
            async with self._stream_slots:
                try:
                    await generate_answer(
                        services.generation,
                        setup,
                        conversation,
                        attribution,
                        answer=answer,
                        hooks=hooks,
                        background=True,
                    )
                finally:
                    self._writer.add_usage(answer.usage_entries)
                    services.metrics.record_answer(
                        attribution.user_id,
                        answer.id,
                        setup.model_name,
                        answer.status,
                        answer.request_telemetry,
                    )
            if not isinstance(answer.failure, StreamInterruptedError):
                break
        return answer
