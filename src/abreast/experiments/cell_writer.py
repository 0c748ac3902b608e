"""Saves a run's answers, scores, cells and ledger entries by group commit."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from abreast.checks.models import CheckResult, Outcome
from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.experiments.cells import CellTurn, PendingCell
from abreast.generation.models import Setup
from abreast.jobs.queue import Job
from abreast.sessions.setups import save_setups
from abreast.usage import ledger
from abreast.usage.ledger import UsageEntry
from abreast.usage.reservations import Reservations

_SQL = load_queries(__file__)
# While results arrive faster than they are committed, each batch collects for this long.
_BATCH_DELAY_SECONDS = 0.04
_MAX_BATCH_CELLS = 1000
_MAX_BATCH_TEXT_LENGTH = 4_000_000


@dataclass
class _Batch:
    turns: list[CellTurn] = field(default_factory=list)
    scores: list[dict[str, object]] = field(default_factory=list)
    cells: list[dict[str, object]] = field(default_factory=list)
    usage_entries: list[UsageEntry] = field(default_factory=list)
    text_length: int = 0
    written: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_empty(self) -> bool:
        return not (self.turns or self.cells or self.usage_entries)

    @property
    def is_full(self) -> bool:
        return len(self.cells) >= _MAX_BATCH_CELLS or self.text_length >= _MAX_BATCH_TEXT_LENGTH


class CellWriter:
    """Collects results with the `add_` methods, and commits them in a background task.

    A result that arrives while the writer is idle is committed at once. Nothing but the ledger is
    written after the job's claim is lost, because another runner may be generating the same cells.
    """

    def __init__(
        self, database: Database, reservations: Reservations, job: Job, columns: Sequence[Setup]
    ) -> None:
        self.on_cell_added: Callable[[PendingCell, Outcome, int], None] | None = None
        self._database = database
        self._reservations = reservations
        self._job = job
        self._unsaved_setups = {column.compute_id(job.user_id): column for column in columns}
        self._batch, self._last_batch = _Batch(), _Batch()
        self._last_batch.written.set()
        self._task: asyncio.Task[None] | None = None

    def add_turn(self, turn: CellTurn) -> None:
        self._batch.turns.append(turn)
        self._batch.text_length += len(turn.content) + len(turn.reasoning) + len(turn.replay or "")

    def add_usage(self, entries: Sequence[UsageEntry]) -> None:
        self._batch.usage_entries += entries

    def add_score(
        self, cell: PendingCell, check_index: int, result: CheckResult, reuse_key: str | None
    ) -> None:
        self._batch.scores.append(
            {
                "row_index": cell.row.index,
                "column_index": cell.column_index,
                "check_index": check_index,
                "reuse_key": reuse_key,
                **vars(result),
            }
        )

    def add_cell(
        self, cell: PendingCell, outcome: Outcome, scored_checks: int, error: str | None = None
    ) -> None:
        """Add an ended cell. If it is saved already, merge `outcome` and `scored_checks`."""
        self._batch.cells.append(
            {
                "row_index": cell.row.index,
                "column_index": cell.column_index,
                "outcome": outcome,
                "scored_checks": scored_checks,
                "error": error,
                "tags": cell.case.tags,
            }
        )
        if self.on_cell_added:
            self.on_cell_added(cell, outcome, scored_checks)

    async def submit_results(self) -> None:
        """Start saving the added results. Raise if an earlier batch could not be saved.

        This waits for the commit if the writer was idle, so a slow run never sends a request before
        its previous answer is durable. In a fast run it waits only if the batch is full.
        """
        batch, was_idle = self._batch, self._task is None
        if batch.is_empty:
            return
        self._start_writing()
        if was_idle or batch.is_full:
            await batch.written.wait()

    async def wait_until_saved(self) -> None:
        """Wait for the results added so far, unlike `flush_results`, which waits until idle."""
        if self._batch.is_empty:
            await self._last_batch.written.wait()
        else:
            self._start_writing()
            await self._batch.written.wait()

    async def flush_results(self) -> None:
        """Wait until everything that was added is saved, even after one cancellation."""
        if not self._batch.is_empty:
            self._start_writing()
        if task := self._task:
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                await task
                raise

    def _start_writing(self) -> None:
        self._task = self._task or asyncio.create_task(self._write_batches())
        if self._task.done():
            self._task.result()

    async def _write_batches(self) -> None:
        while True:
            batch, self._batch = self._batch, _Batch()
            self._last_batch = batch
            try:
                saved_setup_ids = await self._database.run_with_retry(
                    self._job.user_id, partial(self._write_batch, batch)
                )
            except BaseException:
                self._batch.written.set()
                raise
            finally:
                batch.written.set()
            self._reservations.mark_settled(batch.usage_entries)
            for setup_id in saved_setup_ids:
                del self._unsaved_setups[setup_id]
            if self._batch.is_empty:
                self._task = None
                return
            if not self._batch.is_full:
                await asyncio.sleep(_BATCH_DELAY_SECONDS)

    async def _write_batch(self, batch: _Batch, db: Connection) -> set[UUID]:
        """Write `batch` idempotently, and return the ids of the set-ups that it saved."""
        job = self._job
        # Every transaction locks the ledger's rows, the experiment and its job in this order.
        await ledger.settle_entries(db, batch.usage_entries)
        if not await db.fetchval(_SQL["lock_claimed_experiment"], job.id, job.claim):
            return set()
        setup_ids = self._unsaved_setups.keys() & {turn.setup_id for turn in batch.turns}
        if setup_ids:
            await save_setups(db, job.user_id, [self._unsaved_setups[id_] for id_ in setup_ids])
        if batch.turns:
            await db.execute(_SQL["insert_answers"], job.id, batch.turns)
        if batch.scores:
            await db.execute(_SQL["insert_scores"], job.id, batch.scores)
        if batch.cells:
            await db.execute(_SQL["upsert_cells"], job.id, batch.cells)
        return setup_ids
