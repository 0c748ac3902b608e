"""Distributes pages of cells to workers, so that a slow column does not block the others."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from abreast.experiments.cells import PendingCell


class CellQueue:
    """Gives each free worker a cell of the column that has the fewest cells in progress.

    A column may run ahead of the slowest one by `max_lead_pages`. This bounds memory, and keeps a
    fast column from using a spending cap on rows that the others never reach.
    """

    def __init__(self, column_count: int, max_lead_pages: int) -> None:
        self.started_count = 0
        self._queues: list[deque[PendingCell]] = [deque() for _ in range(column_count)]
        self._running_counts = [0] * column_count
        self._max_lead_pages = max_lead_pages
        self._page_ends: deque[int] = deque()
        """The last row rank of each page that still has a queued cell."""
        self._page_row_count = 0
        self._rank_limit = math.inf
        self._closed_columns: set[int] = set()
        self._is_loading, self._is_stopped = True, False
        self._cells_added, self._page_needed = asyncio.Event(), asyncio.Event()

    async def process_cells(
        self,
        pages: AsyncIterator[list[PendingCell]],
        process_cell: Callable[[PendingCell], Awaitable[None]],
        worker_count: int,
    ) -> None:
        """Call `process_cell` for each cell of `pages`, at most `worker_count` at a time."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._load_pages(pages))
            for _ in range(worker_count):
                group.create_task(self._run_worker(process_cell, worker_count))

    def stop_queue(self) -> None:
        """Start no more cells. Those in progress continue."""
        self._is_stopped = True
        self._cells_added.set()
        self._page_needed.set()

    def restrict_cells(self, rank_limit: int, closed_columns: Iterable[int]) -> None:
        """Hold back the rows from `rank_limit` on, and drop the cells of `closed_columns`."""
        self._rank_limit = rank_limit
        self._closed_columns.update(closed_columns)
        for column in self._closed_columns:
            self._queues[column].clear()
        if len(self._closed_columns) == len(self._queues):
            self.stop_queue()
        self._cells_added.set()
        self._page_needed.set()

    async def _load_pages(self, pages: AsyncIterator[list[PendingCell]]) -> None:
        async for cells in pages:
            for cell in cells:
                self._queues[cell.column_index].append(cell)
            for column in self._closed_columns:
                self._queues[column].clear()
            self._page_ends.append(cells[-1].row.rank)
            self._page_row_count = cells[-1].row.rank - cells[0].row.rank + 1
            self._cells_added.set()
            while not self._is_stopped and not self._needs_page():
                self._page_needed.clear()
                await self._page_needed.wait()
            if self._is_stopped:
                break
        self._is_loading = False
        self._cells_added.set()

    def _needs_page(self) -> bool:
        """Return whether a column has at most a page left, and none is too far behind."""
        oldest_rank = min((queue[0].row.rank for queue in self._queues if queue), default=None)
        while self._page_ends and (oldest_rank is None or self._page_ends[0] < oldest_rank):
            self._page_ends.popleft()
        return (
            len(self._page_ends) < self._max_lead_pages
            and min(map(len, self._queues)) < self._page_row_count
        )

    async def _run_worker(
        self, process_cell: Callable[[PendingCell], Awaitable[None]], worker_count: int
    ) -> None:
        queues, running_counts = self._queues, self._running_counts
        while not self._is_stopped:
            # An idle column keeps a worker for its next page, or a hung column could take them all.
            idle_count = running_counts.count(0)
            for column in self._closed_columns:
                idle_count -= not running_counts[column]
            has_spare_worker = (
                not self._is_loading or worker_count - sum(running_counts) > idle_count
            )
            candidates = [
                (running_counts[column], queue[0].row.rank, column)
                for column, queue in enumerate(queues)
                if queue
                and (has_spare_worker or not running_counts[column])
                and queue[0].row.rank < self._rank_limit
            ]
            if not candidates:
                if not self._is_loading and not any(queues):
                    self._cells_added.set()  # Other workers may be waiting for a held-back row.
                    return
                self._cells_added.clear()
                await self._cells_added.wait()
                continue
            column = min(candidates)[2]
            cell = queues[column].popleft()
            if self._is_loading and not self._page_needed.is_set() and self._needs_page():
                self._page_needed.set()
            self.started_count += 1
            running_counts[column] += 1
            await process_cell(cell)
            running_counts[column] -= 1
