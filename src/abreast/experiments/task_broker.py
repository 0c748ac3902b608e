"""Hands a run's requests to the user's client as tasks, and waits for their results."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any
from uuid import UUID

from abreast.core import periodic_tasks
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.stopping import RunStoppedError
from abreast.jobs.queue import Job
from abreast.turns.services import TurnServices
from abreast.user_code.models import Task, compute_handler_key

POLL_INTERVAL_SECONDS = 0.1
"""How often tasks and results are looked for, in case another node has written them."""
_SQL = load_queries(__file__)
_IDLE_TIMEOUT_LEASES = 6
_BATCH_DELAY_SECONDS = 0.02


class TaskSignal:
    """Wakes the coroutines of this process that wait for a change to an experiment's tasks."""

    def __init__(self) -> None:
        self._events: dict[asyncio.Event, UUID] = {}

    @contextmanager
    def subscribe_event(self, experiment_id: UUID, event: asyncio.Event) -> Iterator[None]:
        self._events[event] = experiment_id
        try:
            yield
        finally:
            del self._events[event]

    def notify_subscribers(self, experiment_id: UUID) -> None:
        for event, subscribed_id in self._events.items():
            if subscribed_id == experiment_id:
                event.set()


class TaskSignals:
    def __init__(self) -> None:
        self.tasks_added = TaskSignal()
        self.results_added = TaskSignal()


@dataclass(slots=True)
class _OpenTask:
    task: Task
    result: asyncio.Future[str]
    is_saved: bool = False


class TaskBroker:
    """Each task occupies one of the run's workers, so the run's concurrency bounds their number."""

    def __init__(
        self, services: TurnServices, signals: TaskSignals, job: Job, stop_event: asyncio.Event
    ) -> None:
        self._database = services.database
        self._signals = signals
        self._job = job
        self._lease_seconds = services.leases.timing.lease_seconds
        self._stop_event = stop_event
        # A late result for a task of an earlier run must not match a task of this one.
        self._task_ids = count(secrets.randbits(52))
        self._open_tasks: dict[int, _OpenTask] = {}
        self._ended_ids: list[int] = []
        self._expected_count = 0
        self._wake_event, self._refilled_event = asyncio.Event(), asyncio.Event()

    async def request_result(self, **fields: Any) -> str:
        """Return the JSON that a client uploads for the task with `fields`.

        Raise `RunStoppedError` if no client works on it for a while, or if the run stops first.
        """
        task = Task.model_construct(id=next(self._task_ids), **fields)
        self._open_tasks[task.id] = open_task = _OpenTask(task, asyncio.Future())
        self._wake_event.set()
        if len(self._open_tasks) >= self._expected_count:
            self._refilled_event.set()
        return await open_task.result

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Exchange tasks and results with the database for the duration of the block."""
        with self._signals.results_added.subscribe_event(self._job.id, self._wake_event):
            async with asyncio.TaskGroup() as group:
                exchange_task = group.create_task(self._exchange_continuously())
                yield
                exchange_task.cancel()

    async def _exchange_continuously(self) -> None:
        job = self._job
        await self._wake_event.wait()  # Most runs have no task.
        await self._database.run_with_retry(
            job.user_id, lambda db: db.execute(_SQL["delete_all_tasks"], job.id)
        )
        while True:
            self._wake_event.clear()
            self._expected_count = len(self._open_tasks)
            await self._exchange_tasks()
            if len(self._open_tasks) < self._expected_count:
                # An exchange costs as much as ten tasks, so the workers' next tasks share one.
                self._refilled_event.clear()
                await periodic_tasks.wait_for_event(_BATCH_DELAY_SECONDS, self._refilled_event)
            elif self._open_tasks:
                await periodic_tasks.wait_for_event(POLL_INTERVAL_SECONDS, self._wake_event)
            else:
                await self._wake_event.wait()

    async def _exchange_tasks(self) -> None:
        """Save the new tasks, delete the ended ones, and deliver the results that have arrived."""
        job, ended_ids, self._ended_ids = self._job, self._ended_ids, []
        saved_ids = [task_id for task_id, item in self._open_tasks.items() if item.is_saved]
        new_tasks = [item.task for item in self._open_tasks.values() if not item.is_saved]
        columns = (
            [task.id for task in new_tasks],
            [task.kind for task in new_tasks],
            [compute_handler_key(task.kind, task.name, task.version) for task in new_tasks],
            [task.model_dump_json() for task in new_tasks],
        )

        async def execute_exchange(db: Connection) -> list[Any]:
            return await db.fetch(
                _SQL["exchange_tasks"], job.id, job.claim, ended_ids, saved_ids, *columns
            )

        records = await self._database.run_with_retry(job.user_id, execute_exchange)
        for task in new_tasks:
            self._open_tasks[task.id].is_saved = True
        if new_tasks:
            self._signals.tasks_added.notify_subscribers(job.id)
        for task_id in set(saved_ids).difference(record[0] for record in records):
            self._open_tasks[task_id].is_saved = False
        for task_id, result, is_claimed, idle_seconds in records:
            if result is not None:
                self._end_task(task_id, result)
            elif idle_seconds > _IDLE_TIMEOUT_LEASES * self._lease_seconds:
                notice = _describe_missing_client(self._open_tasks[task_id].task)
                self._end_task(task_id, RunStoppedError("halted", notice))
            elif self._stop_event.is_set() and (
                not is_claimed or idle_seconds > self._lease_seconds
            ):
                self._end_task(task_id, RunStoppedError())

    def _end_task(self, task_id: int, result: str | RunStoppedError) -> None:
        future = self._open_tasks.pop(task_id).result
        self._ended_ids.append(task_id)
        if future.cancelled():
            return
        if isinstance(result, str):
            future.set_result(result)
        else:
            future.set_exception(result)


def _describe_missing_client(task: Task) -> str:
    subject = f"the check {task.name}" if task.kind == "score" else task.name
    return (
        f"No client is running {subject}, and the server never runs such code. To resume, repeat "
        "the `abreast run` command, or pass `resume` to `experiments.run` in Python."
    )
