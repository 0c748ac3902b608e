"""Runs an experiment in one process until it completes, is stopped or loses its lease.

One pass generates and scores the cells that have not ended. Concurrently, other passes score the
saved cells whenever they have a pending check, such as one that was just added.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial

from abreast.checks.runner import CheckRunner
from abreast.core import periodic_tasks
from abreast.experiments import store
from abreast.experiments.answer_sources import AnswerSource, LoggedAnswerSource
from abreast.experiments.cell_generator import CellGenerator
from abreast.experiments.cell_loader import CellLoader
from abreast.experiments.cell_queue import CellQueue
from abreast.experiments.cell_scorer import CellScorer
from abreast.experiments.cell_writer import CellWriter
from abreast.experiments.cells import PendingCell
from abreast.experiments.check_judge import CheckJudge
from abreast.experiments.external_answers import ExternalAnswerSource
from abreast.experiments.external_scores import ExternalScorer
from abreast.experiments.models import ColumnKind, Experiment
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.race import RaceTracker, save_status
from abreast.experiments.race_models import RaceStatus
from abreast.experiments.stopping import RunStoppedError
from abreast.experiments.task_broker import TaskBroker, TaskSignals
from abreast.experiments.throttle import TurnThrottle
from abreast.jobs.queue import Job
from abreast.library.embedders import Embedder
from abreast.turns.quota import UserQuota
from abreast.turns.services import TurnServices

_log = logging.getLogger(__name__)
# Without this limit, an invalid API key or an exhausted balance would quickly fail every cell.
_MAX_CONSECUTIVE_FAILURES = 25
_MAX_PAGE_CELLS = 512
_MAX_LEAD_PAGES = 12
_MAX_LEAD_PAGES_UNDER_CAP = 3
_RACE_SAVE_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class RunDependencies:
    """The services that all experiment runs in a process share."""

    services: TurnServices
    quota: UserQuota
    embedder: Embedder | None
    task_signals: TaskSignals = field(default_factory=TaskSignals)


class ExperimentRun:
    def __init__(
        self, dependencies: RunDependencies, job: Job, experiment: Experiment, plan: ExperimentPlan
    ) -> None:
        services, quota, columns = dependencies.services, dependencies.quota, plan.design.columns
        self._services = services
        self._job = job
        self._plan = plan
        self._decision = experiment.decision
        self._race: RaceTracker | None = None
        self._race_queue: CellQueue | None = None
        self._saved_race_status: RaceStatus | None = None
        self._has_cap = experiment.cap_usd is not None
        self._worker_count = max(experiment.concurrency, len(columns))
        self._worker_count = min(
            self._worker_count, quota.get_experiment_stream_limit(job.user_id) or self._worker_count
        )
        self._stop: RunStoppedError | None = None
        self._stop_event, self._changed_event = asyncio.Event(), asyncio.Event()
        self._queues: set[CellQueue] = set()
        self._consecutive_failures: list[int] = [0] * len(columns)
        self._loader = CellLoader(services.database, job, plan, reuse=experiment.reuse)
        self._writer = CellWriter(services.database, services.generation.reservations, job, columns)
        throttle = TurnThrottle(services, quota, job, experiment.notice, self._stop_event)
        self._broker = TaskBroker(services, dependencies.task_signals, job, self._stop_event)
        self._sources: dict[ColumnKind, AnswerSource] = {
            "model": CellGenerator(
                services, quota, job, plan.design, self._writer, throttle.admit_turn
            ),
            "logged": LoggedAnswerSource(job.user_id, columns, self._writer),
            "external": ExternalAnswerSource(
                services.database, job, plan.design, self._broker, self._writer
            ),
        }
        self._column_kinds = [column.kind for column in columns]
        judge = CheckJudge(services, job.user_id, job.id, has_cap=self._has_cap)
        self._check_runner = CheckRunner(judge, dependencies.embedder, ExternalScorer(self._broker))
        self._scorer = CellScorer(plan, self._check_runner, self._writer)

    async def run_cells(self) -> RunStoppedError | None:
        """Process the pending cells, and return the reason if the run stopped early.

        Every answer and score that has ended is saved, even if this is cancelled.
        """
        try:
            try:
                await self._load_race()
                async with self._broker.manage_lifespan(), asyncio.TaskGroup() as group:
                    generation_task = group.create_task(self._generate_cells())
                    generation_task.add_done_callback(lambda _: self.notify_changed())
                    status_task = group.create_task(self._save_race_periodically())
                    await self._score_saved_cells(generation_task)
                    await generation_task
                    status_task.cancel()
            finally:
                await self._check_runner.stop_subprocess()
                await self._writer.flush_results()
                await self._save_race_status()
        except Exception as error:
            _log.exception("Experiment %s failed", self._job.id)
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            notice = f"Abreast failed with {type(error).__name__}. See the server log."
            return RunStoppedError("halted", notice)
        return self._stop

    def request_stop(self, stop: RunStoppedError) -> None:
        """Start no more cells. The first reason is kept."""
        self._stop = self._stop or stop
        self._stop_event.set()
        for queue in self._queues:
            queue.stop_queue()

    def notify_changed(self) -> None:
        """Look for added checks now. Otherwise, that happens every `renewal_seconds`."""
        self._changed_event.set()

    async def _generate_cells(self) -> None:
        job = self._job
        only_cells = await self._services.database.run_with_retry(
            job.user_id, lambda db: store.get_cell_restriction(db, job.id)
        )
        page_cells = self._worker_count if self._has_cap else _MAX_PAGE_CELLS
        if only_cells is None and self._race:
            self._restrict_race_queue()
            pages = self._loader.iter_unanswered_cells(self._race, page_cells)
            await self._process_pages(pages, self._race_queue)
        elif only_cells != set():
            await self._process_pages(self._loader.iter_unanswered_cells(only_cells, page_cells))

    async def _load_race(self) -> None:
        job = self._job
        if self._plan.is_race:
            self._race = await self._services.database.run_with_retry(
                job.user_id,
                lambda db: RaceTracker.load_tracker(db, job, self._plan, self._decision),
            )
            self._race_queue = self._create_queue()
            self._race.on_advance = self._restrict_race_queue
            self._writer.on_cell_added = self._race.record_cell

    def _restrict_race_queue(self) -> None:
        if (race := self._race) and self._race_queue:
            self._race_queue.restrict_cells(
                race.compute_rank_limit(self._worker_count), race.list_stopped_columns()
            )

    async def _save_race_periodically(self) -> None:
        while self._race:
            await self._save_race_status()
            await asyncio.sleep(_RACE_SAVE_INTERVAL_SECONDS)

    async def _save_race_status(self) -> None:
        if self._race and (status := self._race.build_status()) != self._saved_race_status:
            await self._writer.wait_until_saved()  # The status must not precede its cells.
            await self._services.database.run_with_retry(
                self._job.user_id, partial(save_status, self._job, status)
            )
            self._saved_race_status = status

    async def _score_saved_cells(self, generation_task: asyncio.Task[None]) -> None:
        job, design, services = self._job, self._plan.design, self._services
        while not self._stop:
            self._changed_event.clear()
            if is_generated := generation_task.done():
                await self._writer.flush_results()
            added_checks, has_pending_scores = await services.database.run_with_retry(
                job.user_id, lambda db: store.get_scoring_state(db, job.id, len(design.checks))
            )
            design.checks += added_checks
            if added_checks and self._race_queue:
                # Adding a check requests another run, which replays the race with the new outcomes.
                self._race_queue.stop_queue()
            if has_pending_scores:
                if not await self._process_pages(self._loader.iter_unscored_cells(_MAX_PAGE_CELLS)):
                    await self._wait_for_change()
                await self._writer.flush_results()
            elif is_generated:
                return
            else:
                await self._wait_for_change()

    async def _wait_for_change(self) -> None:
        interval_seconds = self._services.leases.timing.renewal_seconds
        await periodic_tasks.wait_for_event(interval_seconds, self._changed_event)

    def _create_queue(self) -> CellQueue:
        lead_pages = _MAX_LEAD_PAGES_UNDER_CAP if self._has_cap else _MAX_LEAD_PAGES
        return CellQueue(len(self._plan.design.columns), lead_pages)

    async def _process_pages(
        self, pages: AsyncIterator[list[PendingCell]], queue: CellQueue | None = None
    ) -> int:
        """Process the cells of `pages` until the run stops, and return how many were started."""
        queue = queue or self._create_queue()
        if not self._stop:
            self._queues.add(queue)
            await queue.process_cells(pages, self._process_cell, self._worker_count)
            self._queues.remove(queue)
        return queue.started_count

    async def _process_cell(self, cell: PendingCell) -> None:
        try:
            error = None
            if cell.is_answered:
                await asyncio.sleep(0)  # Most checks never yield to the event loop.
            else:
                kind = self._column_kinds[cell.column_index]
                error = await self._sources[kind].generate_turns(cell)
                if kind != "logged":
                    self._count_failure(cell.column_index, error)
            if error:
                self._writer.add_cell(cell, "error", 0, error)
            else:
                await self._scorer.score_cell(cell)
        except RunStoppedError as stop:
            self.request_stop(stop)
        await self._writer.submit_results()

    def _count_failure(self, column_index: int, error: str | None) -> None:
        failure_count = self._consecutive_failures[column_index] + 1 if error else 0
        self._consecutive_failures[column_index] = failure_count
        if failure_count == _MAX_CONSECUTIVE_FAILURES:
            column = self._plan.design.columns[column_index]
            name = column.title or column.model_name
            message = (error or "").partition("\n\nTraceback")[0]
            notice = f"{name} failed {failure_count} times in a row. {message}"
            self.request_stop(RunStoppedError("halted", notice))
