"""The lifecycle of one chat's answer, from the provider call to the saved message."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from abreast.db.pool import Connection
from abreast.generation.answer import Answer
from abreast.generation.generate import generate_answer
from abreast.generation.hooks import GenerationHooks
from abreast.generation.models import MessageStatus
from abreast.generation.request_builder import Conversation
from abreast.generation.spending import Attribution
from abreast.providers.models import Telemetry
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import BoundTool, ToolRunResult
from abreast.turns import store, tool_runs
from abreast.turns.completion_writer import AnswerCompletion, CompletionWriter
from abreast.turns.draft import AnswerDraft
from abreast.turns.models import AnswerRef, DoneEvent, StartEvent, TextRevision
from abreast.turns.services import TurnServices
from abreast.usage import ledger

_log = logging.getLogger(__name__)


class RunningAnswer:
    """An answer that this process is generating.

    Generation starts on construction. Events are buffered until the message row is committed.
    """

    def __init__(
        self, services: TurnServices, prompt_context: store.PromptContext, turn: store.Turn
    ) -> None:
        self.ref = AnswerRef(chat_id=turn.chat_id, message_id=turn.answer_id)
        self.prompt_context = prompt_context
        channel = store.get_event_channel(prompt_context.session_id, sealed=prompt_context.sealed)
        self.draft = AnswerDraft(services.live_log, channel, self.ref)
        self.draft.publish_event(
            "start",
            StartEvent(
                **dict(self.ref),
                prompt_id=prompt_context.prompt_id,
                model_name=turn.setup.model_name,
            ),
        )
        if turn.resume_state:
            self.draft.restore_message(*turn.resume_state)
        self._services = services
        self._model_name = turn.setup.model_name
        self._stop_status: MessageStatus | None = None
        user_id, hooks = prompt_context.user_id, _ChatHooks(services, prompt_context, self.draft)
        conversation = Conversation(
            prompt_context.prompt_content,
            history_pager=partial(turn.history_loader.load_turns, services.database, user_id),
            turn_count=turn.number,
        )
        self._generation_task = asyncio.create_task(
            generate_answer(
                services.generation,
                turn.setup,
                conversation,
                Attribution(user_id, "chat"),
                answer=self.draft.answer,
                hooks=GenerationHooks(self.draft, hooks, hooks, hooks),
            )
        )

    def request_stop(self, status: MessageStatus = "stopped") -> None:
        """Cancel generation and record `status` as the final status. Only the first call counts."""
        if self._stop_status is None and self._generation_task.cancel():
            self._stop_status = status

    async def wait_and_save(self, completion_writer: CompletionWriter) -> MessageStatus:
        """Wait for generation to end, save the answer, and return its final status.

        The message and its usage are saved atomically, before the `done` event is published.
        """
        await asyncio.wait([self._generation_task])
        answer, user_id = self.draft.answer, self.prompt_context.user_id
        is_cancelled = self._stop_status or self._generation_task.cancelled()
        done_event = DoneEvent(
            **dict(self.ref),
            status=(self._stop_status or "interrupted") if is_cancelled else answer.status,
            telemetry=answer.telemetry or Telemetry(),
            error=None if is_cancelled else answer.error,
        )
        if answer.is_text_revised:
            done_event.revision = TextRevision(content=answer.content, reasoning=answer.reasoning)
        try:
            saved_completion = await completion_writer.save_completion(
                AnswerCompletion(user_id, self.draft, done_event)
            )
        except Exception:
            _log.exception("Could not save answer %s", answer.id)
            done_event.status = "interrupted"
            done_event.error = "The end of this answer was not saved."
        else:
            self._services.generation.reservations.mark_settled(answer.usage_entries)
            done_event.status, saved_calls = saved_completion or (
                done_event.status,
                answer.tool_calls,
            )
            for call, saved_call in zip(answer.tool_calls, saved_calls, strict=True):
                if call.is_open or call.run_key is None:
                    self.draft.on_tool_call(saved_call)
        self.draft.publish_event("done", done_event)
        self._services.metrics.record_answer(
            user_id, answer.id, self._model_name, done_event.status, answer.request_telemetry
        )
        return done_event.status


@dataclass(frozen=True)
class _ChatHooks:
    """The approvals, shared tool runs and checkpoints of a chat's answer.

    Each waits until the message row is committed, so that a rejected prompt runs no tool.
    """

    services: TurnServices
    prompt_context: store.PromptContext
    draft: AnswerDraft

    async def decide_writes(self, calls: Sequence[ToolInvocation]) -> bool:
        await self.draft.publishing_enabled.wait()
        decisions = await self.services.database.run_with_retry(
            self.prompt_context.user_id,
            lambda db: tool_runs.get_decisions(db, self.prompt_context.prompt_id),
        )
        return tool_runs.apply_decisions(calls, decisions)

    async def run_call(
        self, tool: BoundTool, call: ToolInvocation, user_id: UUID
    ) -> tuple[ToolRunResult, bool]:
        await self.draft.publishing_enabled.wait()
        message_id = self.draft.ref.message_id
        outcome, executing_message_id = await self.services.tool_runs.execute_call(
            self.prompt_context, message_id, tool, call
        )
        return outcome, executing_message_id != message_id

    async def save_checkpoint(self, answer: Answer) -> None:
        """Save the answer's steps and their usage in one transaction."""
        await self.draft.publishing_enabled.wait()
        newest_entries = answer.usage_entries[-1:]

        async def save_steps_and_usage(db: Connection) -> None:
            await store.save_steps(db, self.draft)
            await ledger.settle_entries(db, newest_entries)

        await self.services.database.run_with_retry(
            self.prompt_context.user_id, save_steps_and_usage
        )
        self.services.generation.reservations.mark_settled(newest_entries)
