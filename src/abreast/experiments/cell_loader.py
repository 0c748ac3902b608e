"""Loads the cells that a run has to generate or to score, in pages of the execution order."""

from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID

from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.experiments import reuse
from abreast.experiments.cells import CellTurn, PendingCell, PendingRow
from abreast.experiments.ordering import ExecutionOrder, load_execution_order, load_rows
from abreast.experiments.paging import RowPager
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.reuse import CellPosition
from abreast.jobs.queue import Job

_SQL = load_queries(__file__)


@dataclass
class _Page:
    ranks: dict[int, int]
    """The position in the execution order of each of its rows, by row index."""
    rows: dict[int, PendingRow] = field(default_factory=dict)
    """The rows that have been loaded, by index."""


class CellLoader:
    def __init__(self, database: Database, job: Job, plan: ExperimentPlan, *, reuse: bool) -> None:
        self._database = database
        self._job = job
        self._plan = plan
        self._reuse = reuse
        self._order: ExecutionOrder | None = None

    def iter_unanswered_cells(
        self, only_cells: Container[CellPosition] | None, max_page_cells: int
    ) -> AsyncIterator[list[PendingCell]]:
        """Yield pages of the cells that have not ended, with their saved and reused answers."""
        key_builder = reuse.AnswerKeyBuilder(self._plan)

        async def load_page(db: Connection, page: _Page) -> list[PendingCell]:
            # The key builder must see every row once, even if this transaction is repeated.
            if not page.rows:
                await self._load_rows(db, page, page.ranks)
                for row in page.rows.values():
                    row.answer_keys = key_builder.compute_answer_keys(row)
            records = await db.fetch(_SQL["list_ended_cells"], self._job.id, list(page.ranks))
            ended_cells = set(map(tuple, records))
            cells = [
                PendingCell(row, column_index)
                for row in page.rows.values()
                for column_index in range(len(row.setups))
                if (row.index, column_index) not in ended_cells
                and (only_cells is None or (row.index, column_index) in only_cells)
            ]
            await load_turns(db, self._job.id, cells)
            if self._reuse:
                await self._reuse_answers(db, [cell for cell in cells if not cell.turns])
            return cells

        return self._iter_pages(load_page, max_page_cells)

    def iter_unscored_cells(self, max_page_cells: int) -> AsyncIterator[list[PendingCell]]:
        """Yield pages of the ended cells that have a pending check, with their answers."""

        async def load_page(db: Connection, page: _Page) -> list[PendingCell]:
            records = await db.fetch(
                _SQL["list_unscored_cells"],
                *(self._job.id, list(page.ranks)),
                len(self._plan.design.checks),
            )
            await self._load_rows(db, page, {record[0] for record in records})
            cells = [
                PendingCell(page.rows[row_index], column_index, [], scored_checks)
                for row_index, column_index, scored_checks in records
            ]
            cells.sort(key=lambda cell: (cell.row.rank, cell.column_index))
            await load_turns(db, self._job.id, cells)
            return cells

        return self._iter_pages(load_page, max_page_cells)

    async def _iter_pages(
        self,
        load_page: Callable[[Connection, _Page], Awaitable[list[PendingCell]]],
        max_page_cells: int,
    ) -> AsyncIterator[list[PendingCell]]:
        async def load_with_scores(page: _Page, db: Connection) -> list[PendingCell]:
            # These tables grow too quickly for the planner's statistics.
            await db.execute("set local enable_seqscan = off; set local jit = off")
            cells = await load_page(db, page)
            if self._reuse:
                answered = ((cell, cell.turns[-1].ballot_key) for cell in cells if cell.is_answered)
                await reuse.find_scores(db, self._plan.design.checks, answered)
            return cells

        pager = RowPager(self._plan.row_count, len(self._plan.design.columns), max_page_cells)
        order = await self._database.run_with_retry(self._job.user_id, self._load_order)
        for ranks in pager:
            page = _Page(dict(zip(order.list_row_indexes(ranks), ranks, strict=True)))
            cells = await self._database.run_with_retry(
                self._job.user_id, partial(load_with_scores, page)
            )
            pager.text_length = sum(map(_measure_texts, cells)) or sum(
                row.cases[0].measure_texts() for row in page.rows.values()
            )
            if cells:
                yield cells

    async def _load_order(self, db: Connection) -> ExecutionOrder:
        self._order = self._order or await load_execution_order(db, self._plan)
        return self._order

    async def _load_rows(self, db: Connection, page: _Page, row_indexes: Iterable[int]) -> None:
        ranks = [page.ranks[row_index] for row_index in row_indexes]
        rows = await load_rows(db, self._plan, await self._load_order(db), ranks)
        page.rows = {row.index: row for row in rows}

    async def _reuse_answers(self, db: Connection, cells: list[PendingCell]) -> None:
        job = self._job
        if (sources := await reuse.find_source_cells(db, job.id, cells)) and await job.lock_claim(
            db
        ):
            await reuse.copy_answers(db, job.user_id, job.id, self._plan, sources)
            await load_turns(db, self._job.id, cells)


async def load_turns(db: Connection, experiment_id: UUID, cells: Iterable[PendingCell]) -> None:
    """Append each cell's complete answers to its `turns`."""
    if cells_by_position := {(cell.row.index, cell.column_index): cell for cell in cells}:
        row_indexes = list({row_index for row_index, _ in cells_by_position})
        for record in await db.fetch(_SQL["list_complete_answers"], experiment_id, row_indexes):
            if cell := cells_by_position.get((record[0], record[1])):
                cell.turns.append(CellTurn.from_record(record))


def _measure_texts(cell: PendingCell) -> int:
    length = cell.case.measure_texts()
    for turn in cell.turns:
        length += len(turn.content) + len(turn.replay or "")
        for call in turn.tool_invocations:
            length += len(call.result or "")
    return length + len(cell.setup.context_text)
