"""Runs each experiment, and deletes each deleted one, as a background job."""

import asyncio
from contextlib import suppress
from typing import Annotated
from uuid import UUID

from abreast.core.errors import NotFoundError, UnavailableError
from abreast.core.routing import inject_service
from abreast.experiments import store
from abreast.experiments.provider_waits import report_provider_waits
from abreast.experiments.run import ExperimentRun, RunDependencies
from abreast.experiments.stopping import RunStoppedError
from abreast.jobs.queue import Job, JobQueue

_POLL_INTERVAL_SECONDS = 0.05


class ExperimentScheduler:
    def __init__(self, dependencies: RunDependencies, job_queue: JobQueue) -> None:
        self.dependencies = dependencies
        self._database = dependencies.services.database
        self._job_queue = job_queue
        self._runs: dict[Job, ExperimentRun] = {}
        job_queue.register_kind(store.JOB_KIND, self._process_job)

    def notify_changed(self, experiment_id: UUID) -> None:
        """Act on a change to the experiment or its job now, instead of at the next poll."""
        self._job_queue.wake_queue(experiment_id)
        for job, run in self._runs.items():
            if job.id == experiment_id:
                run.notify_changed()

    async def wait_until_idle(
        self, user_id: UUID, experiment_id: UUID, timeout_seconds: float
    ) -> None:
        """Wait until no process is running or deleting the experiment, up to `timeout_seconds`."""
        await self._job_queue.wait_for_job(user_id, experiment_id, timeout_seconds)

    async def drain_runs(self, timeout_seconds: float) -> None:
        """Start no more cells, and wait up to `timeout_seconds` for those in progress to end."""
        for run in self._runs.values():
            run.request_stop(RunStoppedError())
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while self._runs:  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _process_job(self, job: Job) -> None:
        run_with_retry = self._database.run_with_retry
        # `NotFoundError` means that the experiment is marked as deleted.
        with suppress(NotFoundError):
            await self._run_experiment(job)
        if await run_with_retry(job.user_id, lambda db: store.is_deleted(db, job.id)):
            while not await run_with_retry(
                job.user_id, lambda db: store.delete_next_batch(db, job.id)
            ):
                pass

    async def _run_experiment(self, job: Job) -> None:
        run_with_retry = self._database.run_with_retry
        experiment = await run_with_retry(job.user_id, lambda db: store.get_experiment(db, job.id))
        if experiment.status != "running":
            return
        plan = await run_with_retry(job.user_id, lambda db: store.get_plan(db, job.id))
        self._runs[job] = run = ExperimentRun(self.dependencies, job, experiment, plan)
        notice_task = asyncio.create_task(
            report_provider_waits(self.dependencies.services, job, plan.design)
        )
        try:
            stop = await run.run_cells()
        except asyncio.CancelledError:
            if job.stop_reason == "access_lost":
                cause = "Its user has lost access to the lab."
                await run_with_retry(job.user_id, lambda db: store.halt_run(db, job, cause))
            raise
        finally:
            notice_task.cancel()
            del self._runs[job]
        if stop and stop.status is None:
            raise UnavailableError("The run was released, so its job returns to the queue.")
        status, notice = (stop.status, stop.notice) if stop else (None, None)
        await run_with_retry(job.user_id, lambda db: store.finish_run(db, job, status, notice))


ExperimentSchedulerDep = Annotated[ExperimentScheduler, inject_service(ExperimentScheduler)]
