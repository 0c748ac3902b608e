"""Batched saving of finished answers. Those that finish during one save form the next batch."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from abreast.core.batching import Batcher
from abreast.db.pool import Connection, Database
from abreast.generation.models import MessageStatus
from abreast.tools.models import ToolInvocation
from abreast.turns.draft import AnswerDraft
from abreast.turns.models import DoneEvent
from abreast.usage import ledger

_FINISH_ANSWER_SQL = "select * from abreast.finish_answer($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
_SET_LOCK_TIMEOUT_SQL = "set local lock_timeout = '100ms'"
# Without a timeout, a half-open connection would block all later batches.
_BATCH_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class AnswerCompletion:
    """The final state of an answer, ready to be saved."""

    user_id: UUID
    draft: AnswerDraft
    done_event: DoneEvent

    def build_query_arguments(self) -> tuple[object, ...]:
        """Return the arguments of `abreast.finish_answer`, in order."""
        outcome = self.done_event.status, self.done_event.telemetry, self.done_event.error
        return self.user_id, *self.draft.get_column_values(), *outcome


class SavedCompletion(NamedTuple):
    """The fields of an answer that the database may change while saving it."""

    status: MessageStatus
    tool_calls: list[ToolInvocation]


class CompletionWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._batch = Batcher(self._save_batch)

    async def save_completion(self, completion: AnswerCompletion) -> SavedCompletion | None:
        """Save `completion`, retrying during a database outage.

        Returns the saved state, or None if the message no longer exists.
        """
        with suppress(Exception):
            return (await self._batch.submit_items(completion)).get(
                completion.done_event.message_id
            )
        # The batch failed. Retry separately, so that one answer's error or row lock does not block
        # the others.
        saved_by_message_id = await self._database.run_with_retry(
            completion.user_id, lambda db: _write_completions(db, [completion])
        )
        return saved_by_message_id.get(completion.done_event.message_id)

    async def _save_batch(
        self, completions: Sequence[AnswerCompletion]
    ) -> dict[UUID, SavedCompletion]:
        async with (
            asyncio.timeout(_BATCH_TIMEOUT_SECONDS),
            self._database.open_anonymous_transaction() as db,
        ):
            await db.execute(_SET_LOCK_TIMEOUT_SQL)
            return await _write_completions(db, completions)


async def _write_completions(
    db: Connection, completions: Sequence[AnswerCompletion]
) -> dict[UUID, SavedCompletion]:
    rows = await db.fetchmany(
        _FINISH_ANSWER_SQL, [completion.build_query_arguments() for completion in completions]
    )
    await ledger.settle_entries(
        db, [entry for completion in completions for entry in completion.draft.answer.usage_entries]
    )
    return {
        message_id: SavedCompletion(status, [ToolInvocation(**call) for call in calls])
        for message_id, status, calls in rows
    }
