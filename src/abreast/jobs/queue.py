"""The queue of background jobs. It is a table, so a job survives a restart or a lost node."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

from abreast.core import periodic_tasks
from abreast.core.errors import UnavailableError
from abreast.core.routing import inject_service
from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.jobs.leases import LeaseKeeper

_log = logging.getLogger(__name__)
_SQL = load_queries(__file__)
_POLL_INTERVAL_SECONDS = 0.05
_SHUTDOWN_TIMEOUT_SECONDS = 10
_FAILURE_DELAY_SECONDS = 5

type StopReason = Literal["stopped", "claim_lost", "access_lost", "shutdown"]


@dataclass(eq=False)
class Job:
    """One attempt at a job. `id` is that of its subject, and `claim` is a fencing token."""

    id: UUID
    user_id: UUID
    claim: UUID
    stop_reason: StopReason | None = None
    """Why the handler was cancelled. `claim_lost` includes the deletion of the job's row."""

    async def lock_claim(self, db: Connection) -> bool:
        """Return whether this attempt still holds the job, and keep it so until `db` commits."""
        return bool(await db.fetchval(_SQL["lock_claim"], self.id, self.claim))


type JobHandler = Callable[[Job], Awaitable[None]]


class _JobKind(NamedTuple):
    handler: JobHandler
    user_limit: int | None


async def enqueue_jobs(db: Connection, kind: str, ids: Sequence[UUID]) -> None:
    """Queue a job for each subject in `ids`. A job that is running runs again afterwards.

    A user's jobs start in the order of their index in `ids`, so a single job precedes the rest of a
    batch. Call `JobQueue.wake_queue` after the commit.
    """
    await db.execute(_SQL["enqueue_jobs"], kind, ids)


async def stop_job(db: Connection, job_id: UUID) -> None:
    """Delete the job. If it is running, its handler is cancelled first, on any node."""
    if await db.fetchval(_SQL["request_stop"], job_id) is False:
        await db.execute(_SQL["delete_job"], job_id)


class JobQueue:
    """Claims jobs, and runs each one's handler in a task.

    A job is deleted when its handler returns. The handler is cancelled, once, for any `StopReason`.
    Unless the job was stopped, it is then queued again, as it is after an exception.
    """

    def __init__(self, database: Database, leases: LeaseKeeper, *, ephemeral: bool) -> None:
        """With `ephemeral`, for a one-command server, claim only the jobs given to `wake_queue`."""
        self._database = database
        self._leases = leases
        self._own_ids: set[UUID] | None = set() if ephemeral else None
        self._kinds: dict[str, _JobKind] = {}
        self._attempt_tasks: dict[Job, asyncio.Task[None]] = {}
        self._handler_tasks: dict[Job, asyncio.Future[None]] = {}
        self._wake_event = asyncio.Event()
        self._is_claiming = True

    def register_kind(self, kind: str, handler: JobHandler, user_limit: int | None = None) -> None:
        """Run jobs of `kind` with `handler`, at most `user_limit` at a time for each user.

        No limit is shared between users, so one user's jobs cannot keep another's from starting.
        """
        self._kinds[kind] = _JobKind(handler, user_limit)

    def wake_queue(self, *job_ids: UUID) -> None:
        """Poll now, after `job_ids` changed. Other nodes poll within `renewal_seconds`."""
        if self._own_ids is not None:
            self._own_ids.update(job_ids)
        self._wake_event.set()

    def stop_claiming(self) -> None:
        """Leave the queued jobs to other nodes, because this one is shutting down."""
        self._is_claiming = False

    async def wait_for_job(self, user_id: UUID, job_id: UUID, timeout_seconds: float) -> None:
        """Wait until the job has ended on any node, or until `timeout_seconds` have elapsed."""
        self.wake_queue(job_id)
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            async with self._database.open_user_transaction(user_id) as db:
                if not await db.fetchval(_SQL["job_exists"], job_id):
                    return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Run jobs while the context is open. On exit, return the unfinished ones to the queue."""
        await self._leases.register_recovery(_requeue_abandoned_jobs)
        poll_task = asyncio.create_task(
            periodic_tasks.run_periodically(
                "poll the job queue",
                self._poll_jobs,
                self._leases.timing.renewal_seconds,
                self._wake_event,
            )
        )
        try:
            yield
        finally:
            poll_task.cancel()
            for job in self._handler_tasks:
                self._cancel_handler(job, "shutdown")
            if self._attempt_tasks:
                await asyncio.wait(self._attempt_tasks.values(), timeout=_SHUTDOWN_TIMEOUT_SECONDS)
            for task in self._attempt_tasks.values():
                task.cancel()

    async def _poll_jobs(self) -> None:
        if jobs := list(self._handler_tasks):
            rows = await self._database.call_function(
                "abreast.check_claims($1, $2)",
                [job.id for job in jobs],
                [job.claim for job in jobs],
            )
            rows_by_claim = {row["claim"]: row for row in rows}
            for job in jobs:
                if (row := rows_by_claim.get(job.claim)) is None:
                    self._cancel_handler(job, "claim_lost")
                elif row["stop_requested"]:
                    self._cancel_handler(job, "stopped")
                elif not row["admitted"]:
                    self._cancel_handler(job, "access_lost")
        if self._is_claiming and self._own_ids != set():
            for name, kind in self._kinds.items():
                await self._claim_jobs(name, kind)

    async def _claim_jobs(self, name: str, kind: _JobKind) -> None:
        for row in await self._database.call_function(
            "abreast.claim_jobs($1, $2, $3, $4, $5)",
            self._leases.runner_name,
            name,
            kind.user_limit,
            self._own_ids and list(self._own_ids),
            self._leases.timing.lease,
        ):
            job = Job(*row)
            self._leases.hold_id(job.claim)
            self._handler_tasks[job] = asyncio.ensure_future(kind.handler(job))
            self._attempt_tasks[job] = asyncio.create_task(self._finish_attempt(name, job))

    def _cancel_handler(self, job: Job, reason: StopReason) -> None:
        if job.stop_reason is None and (task := self._handler_tasks.get(job)) and task.cancel():
            job.stop_reason = reason

    async def _finish_attempt(self, name: str, job: Job) -> None:
        """Wait for the handler of `job`, then delete the job or return it to the queue."""
        handler_task = self._handler_tasks[job]
        try:
            await asyncio.wait([handler_task])
            del self._handler_tasks[job]
            error = None if handler_task.cancelled() else handler_task.exception()
            if error and not isinstance(error, UnavailableError):
                _log.error("The %s job %s failed", name, job.id, exc_info=error)
                await asyncio.sleep(_FAILURE_DELAY_SECONDS)
            is_finished = not (job.stop_reason or error or handler_task.cancelled())
            # If this fails, the job is recovered as abandoned, so a handler must be idempotent.
            with suppress(UnavailableError):
                await self._database.call_function(
                    "abreast.end_job_attempt($1, $2, $3)", job.id, job.claim, is_finished
                )
            if not error:
                self._wake_event.set()
        finally:
            handler_task.cancel()
            self._leases.release_id(job.claim)
            del self._attempt_tasks[job]


async def _requeue_abandoned_jobs(db: Connection, dead_runner_name: str | None) -> None:
    await db.execute("select abreast.requeue_abandoned_jobs($1)", dead_runner_name)


JobQueueDep = Annotated[JobQueue, inject_service(JobQueue)]
