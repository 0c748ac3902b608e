"""Limits concurrent expensive operations, so that one user cannot delay the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import UUID
from weakref import WeakValueDictionary


class UserQueue:
    """Runs at most `slot_count` operations at a time, and at most one for each user."""

    def __init__(self, slot_count: int) -> None:
        self._semaphore = asyncio.Semaphore(slot_count)
        self._user_locks: WeakValueDictionary[UUID, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def acquire_slot(self, user_id: UUID) -> AsyncIterator[None]:
        """Wait for a slot and hold it during the block."""
        async with self._user_locks.setdefault(user_id, asyncio.Lock()), self._semaphore:
            yield
