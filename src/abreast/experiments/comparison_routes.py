"""Defines the HTTP routes for comparisons, their follow-up experiments and results files."""

import asyncio
from functools import partial
from typing import Annotated
from uuid import UUID

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.errors import InvalidInputError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.core.text import sanitize_text
from abreast.db.pool import Database, DatabaseDep
from abreast.experiments import costs, store
from abreast.experiments.comparison import follow_ups, planning, rechecks, results_files, service
from abreast.experiments.comparison.follow_ups import FollowUp
from abreast.experiments.comparison.models import (
    ChangedCases,
    ChangedCasesQuery,
    Comparison,
    ComparisonQuery,
    MoreEvidence,
    RecheckOptions,
    ResultsFile,
)
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.comparison.results_file_parser import parse_results_file
from abreast.experiments.models import Estimate, Experiment
from abreast.experiments.scheduler import ExperimentSchedulerDep
from abreast.experiments.validation import case_queue, validate_experiment
from abreast.library.uploads import FILE_BODY_OPENAPI, UploadDep
from abreast.sessions.setup_validator import SetupValidatorDep
from abreast.votes.blindness import mark_comparison_shown

router = create_api_router("Experiments")


@router.get("/experiments/{experiment_id}/comparison")
async def compare_experiment(
    experiment_id: UUID,
    query: Annotated[ComparisonQuery, Query()],
    user: CurrentUser,
    database: DatabaseDep,
) -> Comparison:
    """Compare each column with its baseline on the same cases, and evaluate the gate.

    The query overrides the experiment's `decision`. The request reads every completed cell.
    """
    return await service.compare_experiment(database, user.id, experiment_id, query)


@router.get("/experiments/{experiment_id}/comparison/cases")
async def list_changed_cases(
    experiment_id: UUID,
    query: Annotated[ChangedCasesQuery, Query()],
    user: CurrentUser,
    database: DatabaseDep,
) -> ChangedCases:
    """List the cases that a column broke, fixed, added or removed, with both answers."""
    changed_cases = await service.list_changed_cases(database, user.id, experiment_id, query)
    async with database.open_user_transaction(user.id) as db:
        await mark_comparison_shown(db, experiment_id, query.against)
    return changed_cases


async def _plan_extension(
    database: Database, user_id: UUID, experiment_id: UUID, options: MoreEvidence | None
) -> FollowUp:
    async with database.open_user_transaction(user_id) as db:
        return await follow_ups.plan_extension(db, experiment_id, options or MoreEvidence())


@router.post("/experiments/{experiment_id}/repeats/estimate")
async def estimate_repeats(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
    options: MoreEvidence | None = None,
) -> Estimate:
    """Estimate the cost of `POST …/repeats`, without the answers that it would take."""
    follow_up = await _plan_extension(database, user.id, experiment_id, options)
    request, plan = follow_up.request, follow_up.plan
    _, prices = await validate_experiment(request, user.id, scheduler, setup_validator)
    database = database.allow_long_transactions()
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        remaining = await follow_ups.find_remaining_work(db, experiment_id, plan)
        estimate = await costs.estimate_cost(db, plan, prices, remaining)
        detectable = await planning.predict_detectable_drop(db, plan, request.decision)
    estimate.detectable_difference, estimate.detectable_text = detectable
    return estimate


@router.post("/experiments/{experiment_id}/repeats", status_code=201)
async def add_repeats(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
    options: MoreEvidence | None = None,
) -> Experiment:
    """Start a copy of an experiment with more repeats or cases.

    The copy takes the experiment's answers and scores, and generates only the missing ones.
    """
    follow_up = await _plan_extension(database, user.id, experiment_id, options)
    await validate_experiment(follow_up.request, user.id, scheduler, setup_validator)
    database = database.allow_long_transactions()
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        experiment = await store.create_experiment(db, follow_up.request, follow_up.plan, "repeats")
        await follow_ups.copy_cells(db, experiment_id, experiment.id, follow_up.plan)
        experiment = await store.get_experiment(db, experiment.id)
    scheduler.notify_changed(experiment.id)
    return experiment


async def _plan_recheck(
    database: Database, user_id: UUID, experiment_id: UUID, options: RecheckOptions | None
) -> tuple[FollowUp, Pairing]:
    options = options or RecheckOptions()
    async with service.open_context(database, user_id, experiment_id, options) as (_, context):
        column = await service.resolve_column(context, options.column)
    if not (pairing := (await asyncio.to_thread(lambda: context.pairings)).get(column)):
        raise InvalidInputError(context.obstacle or f"Column {column} has no baseline.")
    return follow_ups.plan_recheck(context, pairing, options), pairing


@router.post("/experiments/{experiment_id}/recheck/estimate")
async def estimate_recheck(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
    options: RecheckOptions | None = None,
) -> Estimate:
    """Estimate the cost of `POST …/recheck`."""
    follow_up, _ = await _plan_recheck(database, user.id, experiment_id, options)
    _, prices = await validate_experiment(follow_up.request, user.id, scheduler, setup_validator)
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        return await costs.estimate_cost(db, follow_up.plan, prices, None)


@router.post("/experiments/{experiment_id}/recheck", status_code=201)
async def recheck_changes(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
    options: RecheckOptions | None = None,
) -> Experiment:
    """Start an experiment that generates a column's fixed and broken cases again.

    Its answers label each change as confirmed or as noise. They never enter the comparison's
    estimate, which cases that were chosen for their results would bias.
    """
    follow_up, pairing = await _plan_recheck(database, user.id, experiment_id, options)
    await validate_experiment(follow_up.request, user.id, scheduler, setup_validator)
    async with database.open_user_transaction(user.id) as db:
        experiment = await store.create_experiment(db, follow_up.request, follow_up.plan, "recheck")
        await rechecks.link_recheck(db, experiment.id, pairing)
    scheduler.notify_changed(experiment.id)
    return experiment


@router.post("/results-files", status_code=201, openapi_extra=FILE_BODY_OPENAPI)
async def upload_results_file(
    name: Annotated[str, Query(min_length=1, max_length=200)],
    upload: UploadDep,
    user: CurrentUser,
    database: DatabaseDep,
) -> ResultsFile:
    """Store an experiment's JSON export, whose id can then be a comparison's `against`.

    Uploading the same file again returns the existing one.
    """
    name = sanitize_text(name)
    async with upload.acquire_slot():
        metadata = await upload.run_parser(partial(parse_results_file, name=name), name)
        if upload.is_large:
            database = database.allow_long_transactions()
        async with database.open_user_transaction(user.id) as db:
            return await results_files.save_file(db, name, metadata, upload.iter_batches())


@router.get("/results-files")
async def list_results_files(user: CurrentUser, database: DatabaseDep) -> Items[ResultsFile]:
    """List the user's results files, newest first."""
    async with database.open_user_transaction(user.id) as db:
        return Items(items=await results_files.list_files(db))


@router.delete("/results-files/{file_id}", status_code=204)
async def delete_results_file(file_id: UUID, user: CurrentUser, database: DatabaseDep) -> None:
    """Delete a results file. An experiment that was compared against it then has no baseline."""
    async with database.allow_long_transactions().open_user_transaction(user.id) as db:
        await results_files.delete_file(db, file_id)
