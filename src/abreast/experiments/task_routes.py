"""Defines the routes by which a client takes an experiment's tasks and uploads their results."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import Query, Response
from pydantic import Field

from abreast.auth.users import CurrentUser
from abreast.core import limits, periodic_tasks
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Input, Items, Output
from abreast.db.queries import load_queries
from abreast.experiments.scheduler import ExperimentScheduler, ExperimentSchedulerDep
from abreast.experiments.task_broker import POLL_INTERVAL_SECONDS
from abreast.user_code.models import Task, UploadedAnswer, UploadedScore

router = create_api_router("Experiments")

_SQL = load_queries(__file__)
_HandlerKey = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class TaskQuery(Input, extra="ignore"):
    client_id: UUID = Field(default_factory=uuid4)
    """A random ID that the client sends with each request. The request renews its claims."""
    handler: list[_HandlerKey] = Field(default=[], max_length=64)
    """Selects the tasks of certain functions. The default is all tasks.

    A value is the first 16 hexadecimal digits of the SHA-256 of a task's `kind`, `name` and
    `version`, joined with newlines.
    """
    wait: float = Field(default=0, ge=0, le=10)
    """The number of seconds to wait if there is no task yet."""


class AnswerBatch(Input):
    items: list[UploadedAnswer] = Field(max_length=limits.TASKS_PER_REQUEST)


class ScoreBatch(Input):
    items: list[UploadedScore] = Field(max_length=limits.TASKS_PER_REQUEST)


class UploadReceipt(Output):
    accepted: int
    """The number of results that were taken. The other tasks had a result, or no longer exist."""


@router.get("/experiments/{experiment_id}/tasks", response_model=Items[Task])
async def claim_tasks(
    experiment_id: UUID,
    query: Annotated[TaskQuery, Query()],
    user: CurrentUser,
    scheduler: ExperimentSchedulerDep,
) -> Response:
    """Claim the answers and scores that a running experiment is waiting for, in execution order.

    A task is returned once to each client. Another client can claim it when its client has not
    called this route for `lease_seconds`.
    """
    services, signals = scheduler.dependencies.services, scheduler.dependencies.task_signals
    arguments = experiment_id, query.client_id, query.handler, services.leases.timing.lease
    deadline, event = time.monotonic() + query.wait, asyncio.Event()
    with signals.tasks_added.subscribe_event(experiment_id, event):
        while True:
            event.clear()
            async with services.database.open_user_transaction(user.id) as db:
                tasks = await db.fetchval(_SQL["claim_tasks"], *arguments, limits.TASKS_PER_REQUEST)
            if tasks is None:
                raise NotFoundError("experiment")
            if tasks or time.monotonic() >= deadline:
                return Response(f'{{"items":[{",".join(tasks)}]}}', media_type="application/json")
            await periodic_tasks.wait_for_event(POLL_INTERVAL_SECONDS, event)


@router.post("/experiments/{experiment_id}/answers")
async def upload_answers(
    experiment_id: UUID, batch: AnswerBatch, user: CurrentUser, scheduler: ExperimentSchedulerDep
) -> UploadReceipt:
    """Give `answer` tasks their results. This is idempotent: a task keeps its first result."""
    return await _save_results(scheduler, user.id, experiment_id, "answer", batch.items)


@router.post("/experiments/{experiment_id}/scores")
async def upload_scores(
    experiment_id: UUID, batch: ScoreBatch, user: CurrentUser, scheduler: ExperimentSchedulerDep
) -> UploadReceipt:
    """Give `score` tasks their results. This is idempotent: a task keeps its first result."""
    return await _save_results(scheduler, user.id, experiment_id, "score", batch.items)


async def _save_results(
    scheduler: ExperimentScheduler,
    user_id: UUID,
    experiment_id: UUID,
    kind: str,
    uploads: Sequence[UploadedAnswer | UploadedScore],
) -> UploadReceipt:
    task_ids = [upload.task_id for upload in uploads]
    results = [upload.model_dump_json(exclude_unset=True) for upload in uploads]
    async with scheduler.dependencies.services.database.open_user_transaction(user_id) as db:
        count = await db.fetchval(_SQL["save_results"], experiment_id, kind, task_ids, results)
    if count is None:
        raise NotFoundError("experiment")
    scheduler.dependencies.task_signals.results_added.notify_subscribers(experiment_id)
    return UploadReceipt(accepted=count)
