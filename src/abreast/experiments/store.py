"""Reads and writes experiment records. `cell_writer` writes the cells, and `results` reads them."""

from uuid import UUID

from abreast.cases.checks import Check
from abreast.core import limits
from abreast.core.errors import InvalidInputError, NotFoundError
from abreast.core.schema import Page
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import sets
from abreast.experiments.models import (
    Design,
    Experiment,
    ExperimentChange,
    NewExperiment,
    Origin,
    RunStatus,
)
from abreast.experiments.plan import ExperimentPlan
from abreast.jobs.queue import Job, enqueue_jobs, stop_job

JOB_KIND = "experiment"
_SQL = load_queries(__file__)
_SELECT = _SQL["select_experiments"].rstrip().removesuffix(";")


async def create_experiment(
    db: Connection, new_experiment: NewExperiment, plan: ExperimentPlan, origin: Origin = "copy"
) -> Experiment:
    """Save and enqueue an experiment. `origin` applies only if it has a `parent_id`."""
    if new_experiment.parent_id:
        await get_experiment(db, new_experiment.parent_id)
    title = new_experiment.title or plan.prompt_set.name[:200]
    experiment_id = await db.fetchval(
        _SQL["insert_experiment"],
        new_experiment.set_id,
        title,
        plan.design,
        new_experiment.concurrency,
        new_experiment.cap_usd,
        new_experiment.reuse,
        plan.case_positions,
        new_experiment.decision,
        new_experiment.parent_id,
        origin if new_experiment.parent_id else None,
    )
    await enqueue_jobs(db, JOB_KIND, [experiment_id])
    return await get_experiment(db, experiment_id)


async def get_experiment(db: Connection, experiment_id: UUID) -> Experiment:
    if row := await db.fetchrow(f"{_SELECT} and e.id = $1", experiment_id):
        return Experiment(**row)
    raise NotFoundError("experiment")


async def get_experiments(db: Connection, ids: list[UUID | None]) -> dict[UUID, Experiment]:
    """Return the experiments with `ids` that exist, by id."""
    rows = await db.fetch(f"{_SELECT} and e.id = any($1::uuid[])", ids)
    return {row["id"]: Experiment(**row) for row in rows}


async def get_plan(db: Connection, experiment_id: UUID) -> ExperimentPlan:
    row = await db.fetchrow(_SQL["get_design"], experiment_id)
    if row is None:
        raise NotFoundError("experiment")
    prompt_set = await sets.get_prompt_set(db, row["set_id"])
    return ExperimentPlan(
        Design(**row["design"]), prompt_set, row["case_positions"], row["is_race"]
    )


async def list_experiments(db: Connection, before: int | None, limit: int) -> Page[Experiment]:
    pagination_clause = "and e.sequence_number < $1 order by e.sequence_number desc limit $2"
    rows = await db.fetch(
        f"{_SELECT} {pagination_clause}", 2**62 if before is None else before, limit + 1
    )
    return Page[Experiment](
        items=[Experiment(**row) for row in rows[:limit]],
        before=rows[limit - 1]["sequence_number"] if len(rows) > limit else None,
    )


async def update_experiment(db: Connection, experiment_id: UUID, change: ExperimentChange) -> None:
    has_cap = "cap_usd" in change.model_fields_set
    await db.execute(
        _SQL["update_experiment"],
        experiment_id,
        change.title,
        has_cap,
        change.cap_usd,
        change.concurrency,
        change.reuse,
        change.decision,
    )


async def cancel_experiment(db: Connection, experiment_id: UUID) -> None:
    if await db.fetchval(_SQL["cancel_experiment"], experiment_id):
        await stop_job(db, experiment_id)


async def resume_experiment(db: Connection, experiment_id: UUID) -> None:
    """Run all of the experiment's pending cells and checks."""
    if await db.fetchval(_SQL["resume_experiment"], experiment_id):
        await enqueue_jobs(db, JOB_KIND, [experiment_id])


async def retry_errors(db: Connection, experiment_id: UUID) -> None:
    """Delete the errors and the scores of checks that could not run, and run only those again."""
    await _lock_experiment(db, experiment_id)
    positions = await db.fetchval(_SQL["delete_errors"], experiment_id)
    await db.execute(_SQL["delete_unchecked_scores"], experiment_id)
    await _start_restricted_run(db, experiment_id, positions)


async def add_check(db: Connection, experiment_id: UUID, check: Check) -> None:
    """Append `check` to the design unless it is there, and run the pending checks."""
    await _lock_experiment(db, experiment_id)
    design = (await get_experiment(db, experiment_id)).design
    if check not in design.checks:
        if len(design.checks) >= limits.CHECKS_PER_EXPERIMENT:
            raise InvalidInputError(
                f"An experiment may have {limits.CHECKS_PER_EXPERIMENT} checks."
            )
        design.checks.append(check)
        await db.execute(_SQL["update_design"], experiment_id, design)
    await _start_restricted_run(db, experiment_id, [])


async def _lock_experiment(db: Connection, experiment_id: UUID) -> None:
    """Lock the experiment, so that its run can neither save cells nor end until `db` commits."""
    if not await db.fetchval(_SQL["lock_experiment"], experiment_id):
        raise NotFoundError("experiment")


async def _start_restricted_run(db: Connection, experiment_id: UUID, positions: list[int]) -> None:
    """Run the pending checks and the cells at `positions`, if there are any."""
    experiment = await get_experiment(db, experiment_id)
    if positions or experiment.progress.pending_scores or experiment.status == "running":
        await db.execute(_SQL["start_restricted_run"], experiment_id, positions)
        await enqueue_jobs(db, JOB_KIND, [experiment_id])


async def get_cell_restriction(db: Connection, experiment_id: UUID) -> set[tuple[int, int]] | None:
    """Return the (row, column) of the only cells that the run may generate, or None for all."""
    positions = await db.fetchval(_SQL["get_cell_restriction"], experiment_id)
    return None if positions is None else {divmod(position, 16) for position in positions}


async def get_scoring_state(
    db: Connection, experiment_id: UUID, check_count: int
) -> tuple[list[Check], bool]:
    """Return the checks after the first `check_count`, and whether any cell has a pending check."""
    row = await db.fetchrow(_SQL["get_scoring_state"], experiment_id, check_count)
    return ([Check(**check) for check in row[0]], row[1]) if row else ([], False)


async def set_notice(db: Connection, experiment_id: UUID, notice: str | None) -> None:
    await db.execute(_SQL["set_notice"], experiment_id, notice)


async def finish_run(
    db: Connection, job: Job, status: RunStatus | None, notice: str | None
) -> None:
    """End the run with `status`, which is None if it did all its work.

    An experiment with nothing pending is `finished`. One that was given more work during the run
    keeps running.
    """
    await _lock_experiment(db, job.id)
    if await db.fetchval(_SQL["get_rerun_requested"], job.id, job.claim) is False:
        experiment = await get_experiment(db, job.id)
        progress, race = experiment.progress, experiment.race
        is_answered = progress.done == progress.cells or (race and race.is_ended)
        if is_answered and not progress.pending_scores:
            status, notice = "finished", None
        await db.execute(_SQL["end_run"], job.id, status, notice, job.claim)


async def halt_run(db: Connection, job: Job, notice: str) -> None:
    await db.execute(_SQL["end_run"], job.id, "halted", notice, job.claim)


async def mark_deleted(db: Connection, experiment_id: UUID) -> None:
    """Set the status to `deleted`. The scheduler then deletes the data in batches."""
    if not await db.fetchval(_SQL["mark_deleted"], experiment_id):
        raise NotFoundError("experiment")
    await stop_job(db, experiment_id)
    await enqueue_jobs(db, JOB_KIND, [experiment_id])


async def is_deleted(db: Connection, experiment_id: UUID) -> bool:
    return bool(await db.fetchval(_SQL["is_deleted"], experiment_id))


async def delete_next_batch(db: Connection, experiment_id: UUID) -> bool:
    """Delete a batch of the experiment's results, or the experiment itself if none remain.

    Returns True once the experiment itself has been deleted.
    """
    if await db.fetchval(_SQL["delete_first_rows"], experiment_id):
        return False
    await db.execute(_SQL["delete_experiment"], experiment_id)
    return True
