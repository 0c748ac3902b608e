"""Reserves the cost of each provider request before it is sent, and settles it afterwards."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

import asyncpg

from abreast.core import periodic_tasks
from abreast.core.batching import Batcher
from abreast.core.config import MonthlyCapConfig
from abreast.core.errors import (
    AbreastError,
    ForbiddenError,
    NotFoundError,
    UnavailableError,
)
from abreast.db.pool import Connection, Database
from abreast.jobs.leases import LeaseKeeper
from abreast.usage.caps import CapReachedError, PriceUnknownError, UnboundedRequestError
from abreast.usage.ledger import Purpose, UsageEntry

# A waiting request polls at this interval, because another node's settlement sends no signal.
_RETRY_INTERVAL_SECONDS = 0.2
_SHUTDOWN_TIMEOUT_SECONDS = 3


@dataclass(slots=True)
class Reservation:
    """A request that is about to be sent. `message_id` and `step` identify it in the ledger."""

    message_id: UUID
    step: int
    user_id: UUID
    experiment_id: UUID | None
    purpose: Purpose
    model_name: str
    bound_usd: float | None
    """The amount to hold against the caps, or None if the price is unknown."""
    is_bounded: bool
    """Whether the request has an output limit, so that it cannot cost more than `bound_usd`."""
    input_tokens: int
    input_usd: float | None
    """The estimated cost of the input, which is recorded if it is abandoned under no cap."""
    initial_bound_usd: float | None
    """The most that it can cost if it is cancelled as soon as it is sent."""
    max_usd_per_second: float
    """The rate at which that bound grows while it runs."""
    max_streams: int | None = None

    def compute_elapsed_bound(self, elapsed_seconds: float) -> float | None:
        """Return the most that it can have cost in `elapsed_seconds`, in US dollars."""
        if self.bound_usd is None or self.initial_bound_usd is None:
            return self.bound_usd
        elapsed_usd = elapsed_seconds * self.max_usd_per_second
        return min(self.bound_usd, self.initial_bound_usd + elapsed_usd)

    def build_entry(self) -> UsageEntry:
        """Return the request's ledger entry, which has no usage until the caller sets it."""
        return UsageEntry(
            self.message_id,
            self.step,
            self.user_id,
            self.experiment_id,
            self.purpose,
            self.model_name,
        )


class Reservations:
    """Admits this process's provider requests, and ensures that each one reaches the ledger.

    A finished request's entry is normally saved with its answer, by `ledger.settle_entries` and
    then `mark_settled`. An entry that its owner does not save soon is settled here.
    """

    def __init__(self, database: Database, leases: LeaseKeeper, caps: MonthlyCapConfig) -> None:
        self._database = database
        self._leases = leases
        self._monthly_caps = [
            None if usd is None else Decimal(str(usd)) for usd in (caps.user_usd, caps.lab_usd)
        ]
        self._reservation_batch = Batcher(self._reserve_batch)
        self._settlement_batch = Batcher(self._settle_batch)
        self._unsettled_entries: set[UsageEntry] = set()
        self._overdue_entries: set[UsageEntry] = set()
        self._release_tasks: set[asyncio.Task[None]] = set()
        self._settled_event = asyncio.Event()

    @property
    def has_monthly_cap(self) -> bool:
        return self._monthly_caps != [None, None]

    async def register_recovery(self) -> None:
        """Settle the previous process's reservations, and from then on all abandoned ones.

        Call this before the first heartbeat, which deletes the lease that bounds their duration.
        """
        await self._leases.register_recovery(_settle_abandoned_reservations)

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        settle_task = asyncio.create_task(
            periodic_tasks.run_periodically(
                "settle finished requests",
                self._settle_overdue_entries,
                self._leases.timing.renewal_seconds,
                asyncio.Event(),
            )
        )
        try:
            yield
        finally:
            settle_task.cancel()
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
                    await asyncio.gather(*self._release_tasks)
                    await self._settle_batch(list(self._unsettled_entries))

    async def reserve_request(self, reservation: Reservation) -> bool:
        """Reserve `reservation`, and return whether an experiment's cap applies to it.

        This waits through a database outage, and while only other reservations keep it from fitting
        a cap. It raises an `AbreastError` if the request may not be sent. After it returns, the
        caller must pass the request's entry to `record_entry`.
        """
        self._leases.hold_id(reservation.message_id)
        try:
            while True:
                settled_event = self._settled_event
                with suppress(UnavailableError):
                    rows = await self._reservation_batch.submit_items(reservation)
                    row = rows[id(reservation)]
                    if row["decision"] == "admitted":
                        return bool(row["has_experiment_cap"])
                    if row["decision"] != "waiting":
                        raise _create_rejection_error(reservation, row)
                    # A finished request must not hold its bound, least of all against a later step
                    # of its own answer.
                    if self._unsettled_entries:
                        await self._settlement_batch.submit_items(*self._unsettled_entries)
                await periodic_tasks.wait_for_event(_RETRY_INTERVAL_SECONDS, settled_event)
        except BaseException:
            task = asyncio.create_task(self._release_after_batch(reservation))
            self._release_tasks.add(task)
            task.add_done_callback(self._release_tasks.discard)
            raise

    def record_entry(self, entry: UsageEntry) -> None:
        """Record that a reserved request has ended. `entry` must not be changed afterwards."""
        self._unsettled_entries.add(entry)

    def mark_settled(self, entries: Iterable[UsageEntry]) -> None:
        """Record that a transaction with `ledger.settle_entries` for `entries` has committed."""
        for entry in entries:
            if entry in self._unsettled_entries:
                self._unsettled_entries.remove(entry)
                self._leases.release_id(entry.message_id)
        self._settled_event.set()
        self._settled_event = asyncio.Event()

    async def settle_entries(self, entries: Sequence[UsageEntry]) -> None:
        """Settle `entries` that are saved with no answer, waiting through a database outage."""
        while not self._unsettled_entries.isdisjoint(entries):
            try:
                await self._settlement_batch.submit_items(*entries)
            except UnavailableError:
                await asyncio.sleep(_RETRY_INTERVAL_SECONDS)

    async def _release_after_batch(self, reservation: Reservation) -> None:
        """Release a reservation that was never used, but which a running batch may still write."""
        with suppress(Exception):
            await self._reservation_batch.submit_items()
        self.record_entry(entry := reservation.build_entry())
        with suppress(UnavailableError):
            await self._settlement_batch.submit_items(entry)

    async def _reserve_batch(self, batch: list[Reservation]) -> dict[int, asyncpg.Record]:
        """Return the decision on each reservation in `batch`, keyed by its `id()`."""
        if not batch:
            return {}
        rows = await self._database.call_function(
            "abreast.reserve_requests($1, $2, $3, $4, $5)",
            self._leases.runner_name,
            self._leases.timing.lease,
            *self._monthly_caps,
            batch,
        )
        return dict(zip(map(id, batch), rows, strict=True))

    async def _settle_batch(self, batch: list[UsageEntry]) -> None:
        if entries := list(self._unsettled_entries.intersection(batch)):
            await self._database.call_function("abreast.settle_requests($1)", entries)
            self.mark_settled(entries)

    async def _settle_overdue_entries(self) -> None:
        """Settle the entries that were already unsettled at the previous call."""
        entries = self._overdue_entries & self._unsettled_entries
        self._overdue_entries = set(self._unsettled_entries)
        if entries:
            await self._settlement_batch.submit_items(*entries)


async def _settle_abandoned_reservations(db: Connection, dead_runner_name: str | None) -> None:
    await db.execute("select abreast.settle_abandoned_reservations($1)", dead_runner_name)


def _create_rejection_error(reservation: Reservation, row: asyncpg.Record) -> AbreastError:
    model_name = reservation.model_name
    match row["decision"]:
        case "forbidden":
            return ForbiddenError("This account has lost access to the lab. Ask an admin.")
        case "deleted":
            return NotFoundError("experiment")
        case "unpriced":
            return PriceUnknownError([model_name])
        case "unbounded":
            return UnboundedRequestError(model_name)
    return CapReachedError(
        row["scope"],
        float(row["cap_usd"]),
        float(row["spent_usd"]),
        [model_name],
        reservation.bound_usd or 0,
    )
