"""Shared tool runs, and storage of their approval decisions.

Identical calls in the answers to one prompt run once and share the outcome, so that the models are
compared on the same results.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

import asyncpg

from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.tools.models import ToolInvocation
from abreast.tools.toolset import UNKNOWN_OUTCOME_MESSAGE, BoundTool, ToolRunResult
from abreast.turns.store import PromptContext

_SQL = load_queries(__file__)
_POLL_INTERVAL_SECONDS = 0.1
# A stopped answer waits this long for the outcome of a write. The write itself is never cancelled.
_WRITE_TIMEOUT_SECONDS = 3


async def save_decision(db: Connection, prompt_id: UUID, run_key: str, *, approved: bool) -> None:
    """Save the decision for `run_key`, unless one is already saved."""
    await db.execute(_SQL["save_decision"], prompt_id, run_key, approved)


async def get_decisions(db: Connection, prompt_id: UUID) -> dict[str, bool]:
    """Return whether each decided write of `prompt_id` was approved, keyed by run key."""
    return {row[0]: row[1] for row in await db.fetch(_SQL["list_decisions"], prompt_id)}


def apply_decisions(calls: Sequence[ToolInvocation], decisions: Mapping[str, bool]) -> bool:
    """Set `approved` on the waiting `calls`, and return whether all of them have a decision."""
    waiting_calls = [call for call in calls if call.state == "waiting"]
    for call in waiting_calls:
        call.approved = decisions.get(str(call.run_key))
    return all(call.approved is not None for call in waiting_calls)


async def clear_runs_for_retry(db: Connection, prompt_id: UUID, chat_ids: Sequence[UUID]) -> None:
    """Delete the runs of `prompt_id` that are safe to execute again when `chat_ids` retry it."""
    await db.execute(_SQL["clear_runs_for_retry"], prompt_id, chat_ids)


@dataclass
class _InFlightRun:
    task: asyncio.Task[tuple[ToolRunResult, UUID]]
    waiter_count: int = 0


class ToolRunCoordinator:
    """Executes each distinct tool call once, across chats and processes.

    Each run has its own task, so stopping the chat that started it does not fail the other chats.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_flight_runs: dict[tuple[UUID, str | None], _InFlightRun] = {}

    async def execute_call(
        self, prompt_context: PromptContext, message_id: UUID, tool: BoundTool, call: ToolInvocation
    ) -> tuple[ToolRunResult, UUID]:
        """Execute `call`, or reuse the run of an identical call.

        Returns the outcome and the id of the answer for which the call was executed.
        """
        key = (prompt_context.prompt_id, call.run_key)
        if key not in self._in_flight_runs or self._in_flight_runs[key].task.cancelling():
            task = asyncio.create_task(
                self._run_or_reuse_call(prompt_context, message_id, tool, call)
            )
            self._in_flight_runs[key] = _InFlightRun(task)
            task.add_done_callback(lambda _: self._remove_finished_run(key, task))
        in_flight_run = self._in_flight_runs[key]
        in_flight_run.waiter_count += 1
        try:
            return await asyncio.shield(in_flight_run.task)
        except asyncio.CancelledError:
            if not call.read_only:
                await asyncio.wait([in_flight_run.task], timeout=_WRITE_TIMEOUT_SECONDS)
            raise
        finally:
            in_flight_run.waiter_count -= 1
            if call.read_only and not in_flight_run.waiter_count:
                in_flight_run.task.cancel()

    def _remove_finished_run(
        self, key: tuple[UUID, str | None], task: asyncio.Task[tuple[ToolRunResult, UUID]]
    ) -> None:
        if key in self._in_flight_runs and self._in_flight_runs[key].task is task:
            del self._in_flight_runs[key]

    async def _run_or_reuse_call(
        self, prompt_context: PromptContext, message_id: UUID, tool: BoundTool, call: ToolInvocation
    ) -> tuple[ToolRunResult, UUID]:
        key = (prompt_context.prompt_id, call.run_key)

        async def claim_run(db: Connection) -> asyncpg.Record | None:
            if await db.fetchval(_SQL["claim_run"], *key, call.read_only, message_id):
                return None
            [run_row] = await db.fetch(_SQL["get_run"], *key)
            return run_row

        # The claim is committed before the call starts, so a crash cannot cause a second run.
        while existing_run := await self._database.run_with_retry(
            prompt_context.user_id, claim_run
        ):
            if existing_run["outcome"]:
                return ToolRunResult(**existing_run["outcome"]), existing_run["message_id"]
            if not call.read_only and (
                not existing_run["is_answer_streaming"] or existing_run["message_id"] == message_id
            ):
                text = f"An earlier run of this call was cut off. {UNKNOWN_OUTCOME_MESSAGE}"
                return ToolRunResult(
                    state="error", result=text, outcome_unknown=True
                ), existing_run["message_id"]
            # Another process is running the call, so poll for its outcome.
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        outcome = await tool.run_tool(call.args, prompt_context.user_id)
        await self._database.run_with_retry(
            prompt_context.user_id, lambda db: db.execute(_SQL["save_outcome"], *key, outcome)
        )
        return outcome, message_id
