"""This process's lease, which one heartbeat renews for all the work that the process holds."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from uuid import UUID

from abreast.core import periodic_tasks
from abreast.core.config import TimingConfig
from abreast.core.errors import UnavailableError
from abreast.db.pool import Connection, Database

_log = logging.getLogger(__name__)

type RecoverItems = Callable[[Connection, str | None], Awaitable[Callable[[], None] | None]]
"""Recovers the abandoned items of one owner, and those of the named runner, which has restarted.

It may return a callback, which is called after the transaction commits.
"""


class LeaseKeeper:
    """Lists the held ids in `abreast.leases`, and recovers the items that no process lists."""

    def __init__(self, database: Database, runner_name: str, timing: TimingConfig) -> None:
        """Create the keeper of the process `runner_name`, a name that a restart may reuse."""
        self.runner_name = runner_name
        self.timing = timing
        self._database = database
        self._hold_counts: Counter[UUID] = Counter()
        self._recovery_callbacks: list[RecoverItems] = []
        self._outage_seconds = timing.lease_seconds - 2 * timing.renewal_seconds
        self._renewed_at = self._grace_period_end = time.monotonic()

    def hold_id(self, item_id: UUID) -> None:
        """List `item_id` from the next heartbeat on, until each hold has had its `release_id`."""
        self._hold_counts[item_id] += 1

    def release_id(self, item_id: UUID) -> None:
        if self._hold_counts[item_id] > 1:
            self._hold_counts[item_id] -= 1
        else:
            del self._hold_counts[item_id]

    @property
    def is_valid(self) -> bool:
        """Return whether the lease is unexpired, so that no other process may take its items."""
        return time.monotonic() - self._renewed_at < self.timing.lease_seconds

    async def register_recovery(self, recover_items: RecoverItems) -> None:
        """Call `recover_items` now for this runner's previous process, and then periodically."""
        async with self._database.open_anonymous_transaction() as db:
            after_commit = await recover_items(db, self.runner_name)
        if after_commit:
            after_commit()
        self._recovery_callbacks.append(recover_items)

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        # Recovery has its own task, so that a lock on an item's table cannot delay the heartbeat.
        tasks = [
            asyncio.create_task(
                periodic_tasks.run_periodically(
                    description, callback, self.timing.renewal_seconds, asyncio.Event()
                )
            )
            for description, callback in (
                ("renew the lease", self._renew_lease),
                ("recover abandoned work", self._recover_abandoned_items),
            )
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _renew_lease(self) -> None:
        started_at = time.monotonic()
        try:
            await self._database.call_function(
                "abreast.renew_lease($1, $2, $3)",
                self.runner_name,
                list(self._hold_counts),
                self.timing.lease,
            )
        except UnavailableError as error:
            _log.warning("%s", error)
            return
        # No process can renew its lease during a database outage, so each gets one lease period to
        # do so afterwards. A long gap between heartbeats counts as an outage.
        if (now := time.monotonic()) - self._renewed_at > self._outage_seconds:
            self._grace_period_end = now + self.timing.lease_seconds
        self._renewed_at = started_at

    async def _recover_abandoned_items(self) -> None:
        async with self._database.open_anonymous_transaction() as db:
            # Check inside the transaction, because leases are compared with its start time.
            now = time.monotonic()
            if now < self._grace_period_end or now - self._renewed_at > self._outage_seconds:
                return
            callbacks = [await recover(db, None) for recover in self._recovery_callbacks]
        for after_commit in filter(None, callbacks):
            after_commit()
