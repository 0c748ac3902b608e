"""Approval decisions, and resumption of the answers that wait for them.

The waiting state is stored only in the database, so it survives a process restart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions import branches, transcript
from abreast.sessions.models import Message
from abreast.sessions.store import get_session
from abreast.turns import store, tool_runs
from abreast.turns.models import ApprovalDecision

_SQL = load_queries(__file__)


@dataclass
class ResumeResult:
    """The result of applying a prompt's approval decisions to its waiting answers."""

    session_id: UUID
    resumed_turns: list[tuple[store.PromptContext, store.Turn]] = field(default_factory=list)
    has_partial_decisions: bool = False
    """True if an answer recorded a new decision but still waits for another."""


async def record_decisions(
    db: Connection, message_id: UUID, decisions: Sequence[ApprovalDecision]
) -> UUID:
    """Save `decisions` for the tool calls of `message_id`, and return the id of its prompt.

    A decision applies to all identical calls in the prompt's answers. Repeating a decision has no
    effect, and contradicting one raises `ConflictError`.
    """
    prompt_id = (await transcript.get_message(db, message_id)).prompt_id
    await branches.lock_prompt(db, prompt_id, allow_sealed=True)
    message = await transcript.get_message(db, message_id)
    calls_by_id = {call.tool_call_id: call for call in message.tool_invocations}
    for decision in decisions:
        if (call := calls_by_id.get(decision.tool_call_id)) is None:
            raise NotFoundError("tool call in this message")
        recorded_approval = call.approved
        if recorded_approval is None:
            if call.state != "waiting":
                raise ConflictError("That call is not waiting for approval.")
            await tool_runs.save_decision(
                db, prompt_id, str(call.run_key), approved=decision.approved
            )
            recorded_approval = (await tool_runs.get_decisions(db, prompt_id))[str(call.run_key)]
        if recorded_approval != decision.approved:
            raise ConflictError(
                f"That call was already {'approved' if recorded_approval else 'denied'}."
            )
    return prompt_id


async def resume_waiting_answers(
    db: Connection, user_id: UUID, prompt_id: UUID, runner_name: str, lease: timedelta
) -> ResumeResult:
    """Apply the saved decisions to the waiting answers of `prompt_id`.

    Each answer whose calls are all decided is leased to `runner_name` and returned for resumption.
    """
    prompt = await branches.lock_prompt(db, prompt_id, allow_sealed=True)
    decisions = await tool_runs.get_decisions(db, prompt_id)
    resume_result = ResumeResult(prompt.session_id)
    for (message_id,) in (
        await db.fetch(_SQL["list_waiting_answers"], prompt_id) if decisions else ()
    ):
        message = await transcript.get_message(db, message_id)
        previous_approvals = [call.approved for call in message.tool_invocations]
        all_decided = tool_runs.apply_decisions(message.tool_invocations, decisions)
        if previous_approvals != [call.approved for call in message.tool_invocations]:
            await db.execute(_SQL["save_decisions"], message_id, message.tool_invocations)
            resume_result.has_partial_decisions |= not all_decided
        if all_decided:
            await db.execute(_SQL["resume_answer"], message_id, runner_name, lease)
            prompt_content, turn = await store.load_saved_turn(db, message)
            sealed = (await get_session(db, prompt.session_id)).sealed_prompt_id == prompt_id
            prompt_context = store.PromptContext(
                user_id, prompt.session_id, prompt_id, prompt_content, sealed=sealed
            )
            resume_result.resumed_turns.append((prompt_context, turn))
    return resume_result


async def stop_waiting_answers(db: Connection, chat_ids: Sequence[UUID]) -> list[Message]:
    """Mark the waiting answers of `chat_ids` as stopped, and return them."""
    rows = await db.fetch(_SQL["stop_waiting_answers"], chat_ids)
    return [await transcript.get_message(db, row["id"]) for row in rows]
