"""Shares a provider's capacity for background requests fairly between users."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from uuid import UUID


class FairQueue[T]:
    """Counts the slots that each user holds, and orders the requests that wait for one.

    The user who holds the fewest is next, so one user's slow requests do not accumulate slots that
    another is waiting for. Equal users rotate, and each user's requests are admitted in order.
    """

    def __init__(self, admit_waiters: Callable[[], None]) -> None:
        """`admit_waiters` calls `admit_next` while there is capacity. Each change calls it."""
        self.held_count = 0
        self._admit_waiters = admit_waiters
        self._held_counts: Counter[UUID | None] = Counter()
        self._waiters: dict[UUID | None, deque[asyncio.Future[T]]] = {}

    def has_waiters(self) -> bool:
        """Discard the cancelled requests at the head of each queue, and return if any remain."""
        for user_id, waiters in list(self._waiters.items()):
            while waiters and waiters[0].cancelled():
                waiters.popleft()
            if not waiters:
                del self._waiters[user_id]
        return bool(self._waiters)

    def take_slot(self, user_id: UUID | None) -> None:
        """Take a slot without waiting."""
        self.held_count += 1
        self._held_counts[user_id] += 1

    async def wait_for_slot(self, user_id: UUID | None) -> T:
        """Wait until `admit_next` gives this request a slot, and return its `result`."""
        waiter: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(user_id, deque()).append(waiter)
        self._admit_waiters()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release_slot(user_id)
            raise

    def release_slot(self, user_id: UUID | None) -> None:
        self.held_count -= 1
        self._held_counts[user_id] -= 1
        if self._waiters:
            self._admit_waiters()

    def admit_next(self, result: T) -> None:
        """Give a slot to the next request. `has_waiters` must have just returned True."""
        user_id = min(self._waiters, key=self._held_counts.__getitem__)
        self._waiters[user_id] = waiters = self._waiters.pop(user_id)  # Moves the user to the end.
        self.take_slot(user_id)
        waiters.popleft().set_result(result)


class FairSemaphore:
    """Runs at most `capacity` requests at a time, in the order of a `FairQueue`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._queue: FairQueue[None] = FairQueue(self._admit_waiters)

    @asynccontextmanager
    async def acquire_slot(self, user_id: UUID | None) -> AsyncIterator[None]:
        """Wait for a slot and hold it during the block."""
        await self._queue.wait_for_slot(user_id)
        try:
            yield
        finally:
            self._queue.release_slot(user_id)

    def _admit_waiters(self) -> None:
        while self._queue.held_count < self._capacity and self._queue.has_waiters():
            self._queue.admit_next(None)
