"""Batches the items of concurrent callers into one database round trip."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from abreast.core.errors import UnavailableError

_log = logging.getLogger(__name__)


class Batcher[T, R]:
    """Groups items into batches and processes one batch at a time.

    Items submitted while `process_batch` is running form the next batch. No timer is used.
    """

    def __init__(self, process_batch: Callable[[list[T]], Awaitable[R]]) -> None:
        self._process_batch = process_batch
        self._pending_items: list[T] = []
        self._pending_futures: list[asyncio.Future[R]] = []
        self._task: asyncio.Task[None] | None = None

    async def submit_items(self, *items: T) -> R:
        """Add `items` to the next batch, and return the result of that whole batch.

        The items are processed even if the caller is cancelled.
        """
        self._pending_items += items
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._pending_futures.append(future)
        self._task = self._task or asyncio.create_task(self._run_batches())
        return await future

    async def _run_batches(self) -> None:
        futures: list[asyncio.Future[R]] = []
        try:
            while futures := self._pending_futures:
                items, self._pending_items, self._pending_futures = self._pending_items, [], []
                await self._run_batch(items, futures)
                await asyncio.sleep(0)  # Let the callers resume, and join the next batch.
        finally:
            self._task = None
            for future in (*futures, *self._pending_futures):
                future.cancel()

    async def _run_batch(self, items: list[T], futures: list[asyncio.Future[R]]) -> None:
        try:
            result = await self._process_batch(items)
        except Exception as error:
            waiting_futures = [future for future in futures if not future.done()]
            for future in waiting_futures:
                future.set_exception(error)
            if not waiting_futures and not isinstance(error, UnavailableError):
                _log.exception("Could not process a batch whose callers were cancelled")
        else:
            for future in futures:
                if not future.done():
                    future.set_result(result)
