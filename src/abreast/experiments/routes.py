"""Defines the HTTP routes for prompt sets and experiments."""

from functools import partial
from typing import Annotated
from uuid import UUID

from fastapi import Path, Query

from abreast.auth.links import allow_guests
from abreast.auth.users import CurrentPrincipal, CurrentUser, Guest
from abreast.cases.checks import Check
from abreast.cases.models import SetOptions
from abreast.cases.set_files import parse_set_file
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items, Page
from abreast.core.text import sanitize_text
from abreast.db.pool import Connection, DatabaseDep
from abreast.experiments import (
    costs,
    next_vote,
    ordering,
    preview,
    results,
    reuse,
    row_sessions,
    sets,
    store,
)
from abreast.experiments.comparison import planning
from abreast.experiments.models import (
    Estimate,
    Experiment,
    ExperimentChange,
    NewExperiment,
    PromptHistoryOptions,
    PromptSet,
    ResumeOptions,
    RowFilter,
    SetPreview,
)
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.result_models import FullRow, Grid, NextVote, Summary
from abreast.experiments.scheduler import ExperimentSchedulerDep
from abreast.experiments.validation import case_queue, validate_design, validate_experiment
from abreast.judge.models import Opinion
from abreast.judge.store import list_row_opinions
from abreast.library.uploads import FILE_BODY_OPENAPI, UploadDep
from abreast.providers.registry import ProviderRegistryDep
from abreast.sessions.models import Session
from abreast.sessions.setup_validator import SetupValidatorDep
from abreast.votes.blindness import mark_authors_shown

router = create_api_router("Experiments")

_RowIndex = Annotated[int, Path(ge=0)]
_CANCEL_TIMEOUT_SECONDS = 10
_DELETE_TIMEOUT_SECONDS = 1


@router.post(
    "/prompt-sets",
    status_code=201,
    openapi_extra=FILE_BODY_OPENAPI,
)
async def upload_prompt_set(
    options: Annotated[SetOptions, Query()],
    upload: UploadDep,
    user: CurrentUser,
    database: DatabaseDep,
) -> SetPreview:
    """Create a prompt set from the table in the request body.

    A table whose rows name images or PDFs comes in a ZIP archive with them. Uploading the same file
    again returns the existing set.
    """
    async with upload.acquire_slot():
        metadata = await upload.run_parser(partial(parse_set_file, options=options), options.name)
        if upload.is_large:
            database = database.allow_long_transactions()
        async with database.open_user_transaction(user.id) as db:
            return await sets.save_prompt_set(db, metadata, upload.iter_batches())


@router.post("/prompt-sets/from-history", status_code=201)
async def create_prompt_set_from_history(
    options: PromptHistoryOptions, user: CurrentUser, database: DatabaseDep
) -> SetPreview:
    """Create a prompt set from the prompts of the user's recent sessions."""
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        return await sets.create_set_from_history(db, options)


@router.get("/prompt-sets")
async def list_prompt_sets(user: CurrentUser, database: DatabaseDep) -> Items[PromptSet]:
    async with database.open_user_transaction(user.id) as db:
        return Items(items=await sets.list_prompt_sets(db))


@router.get("/prompt-sets/{set_id}")
async def get_prompt_set(set_id: UUID, user: CurrentUser, database: DatabaseDep) -> SetPreview:
    async with database.open_user_transaction(user.id) as db:
        return await sets.get_prompt_set_preview(db, set_id)


@router.delete("/prompt-sets/{set_id}", status_code=204)
async def delete_prompt_set(set_id: UUID, user: CurrentUser, database: DatabaseDep) -> None:
    """Delete a prompt set. The response is 409 if an experiment uses it."""
    async with database.allow_long_transactions().open_user_transaction(user.id) as db:
        await sets.delete_prompt_set(db, set_id)


@router.post("/experiments/estimate")
async def estimate_experiment(
    new_experiment: NewExperiment,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
    case: Annotated[int, Query(ge=0, description="The index of the case to preview")] = 0,
    assume_judge: Annotated[
        bool, Query(description="Accept an `auto` check that could score no case without a judge")
    ] = False,
) -> Estimate:
    """Estimate the cost and preview a case, or return the error that starting would cause.

    No model is called.
    """
    plan, prices = await validate_experiment(new_experiment, user.id, scheduler, setup_validator)
    if new_experiment.reuse or any(check.kind == "auto" for check in plan.design.checks):
        database = database.allow_long_transactions()
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        plan = await ordering.draw_sample(db, plan)
        if not assume_judge:
            await preview.require_scorable_case(db, plan)
        case_preview = await preview.preview_case(db, plan, case)
        remaining = await reuse.find_remaining_work(db, plan) if new_experiment.reuse else None
        estimate = await costs.estimate_cost(db, plan, prices, remaining)
        detectable = await planning.predict_detectable_drop(db, plan, new_experiment.decision)
        estimate.detectable_difference, estimate.detectable_text = detectable
        estimate.auto_checks = await preview.count_auto_checks(db, plan)
    estimate.preview, estimate.unused_columns = case_preview, preview.list_unused_columns(plan)
    return estimate


@router.post("/experiments", status_code=201)
async def start_experiment(
    new_experiment: NewExperiment,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    setup_validator: SetupValidatorDep,
) -> Experiment:
    """Start an experiment. It runs on the server and continues if the client disconnects."""
    plan, _ = await validate_experiment(new_experiment, user.id, scheduler, setup_validator)
    if any(check.kind == "auto" for check in plan.design.checks):
        database = database.allow_long_transactions()
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        plan = await ordering.draw_sample(db, plan)
        await preview.require_scorable_case(db, plan)
        experiment = await store.create_experiment(db, new_experiment, plan)
    scheduler.notify_changed(experiment.id)
    return experiment


@router.get("/experiments")
async def list_experiments(
    user: CurrentUser,
    database: DatabaseDep,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> Page[Experiment]:
    """List the user's experiments, newest first."""
    async with database.open_user_transaction(user.id) as db:
        return await store.list_experiments(db, before, limit)


@router.get("/experiments/{experiment_id}")
async def get_experiment(
    experiment_id: UUID, user: CurrentUser, database: DatabaseDep
) -> Experiment:
    """Return an experiment with its progress. The query is cheap enough to poll every second."""
    async with database.open_user_transaction(user.id) as db:
        return await store.get_experiment(db, experiment_id)


@router.patch("/experiments/{experiment_id}")
async def update_experiment(
    experiment_id: UUID,
    change: ExperimentChange,
    user: CurrentUser,
    database: DatabaseDep,
    providers: ProviderRegistryDep,
    scheduler: ExperimentSchedulerDep,
) -> Experiment:
    """Update the title, cap, concurrency, `reuse` or `decision`.

    A new cap applies from the next request.
    """
    if change.cap_usd is not None:
        async with database.open_user_transaction(user.id) as db:
            design = (await store.get_plan(db, experiment_id)).design
        costs.require_bounded_cost(design, await costs.resolve_prices(providers, design))
    async with database.open_user_transaction(user.id) as db:
        if change.decision:
            await planning.validate_decision_change(db, experiment_id, change.decision)
        await store.update_experiment(db, experiment_id, change)
        experiment = await store.get_experiment(db, experiment_id)
    scheduler.notify_changed(experiment_id)
    return experiment


@router.post("/experiments/{experiment_id}/cancel")
async def cancel_experiment(
    experiment_id: UUID, user: CurrentUser, database: DatabaseDep, scheduler: ExperimentSchedulerDep
) -> Experiment:
    """Cancel an experiment and stop its running answers.

    Completed results are kept, and the experiment can be resumed later.
    """
    async with database.open_user_transaction(user.id) as db:
        await store.cancel_experiment(db, experiment_id)
    await scheduler.wait_until_idle(user.id, experiment_id, _CANCEL_TIMEOUT_SECONDS)
    return await get_experiment(experiment_id, user, database)


@router.post("/experiments/{experiment_id}/resume")
async def resume_experiment(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
    options: ResumeOptions | None = None,
) -> Experiment:
    """Run the pending cells and checks or, with `retry`, only those that ended in an error.

    Completed turns are not generated again.
    """
    async with database.open_user_transaction(user.id) as db:
        if options and options.retry:
            await store.retry_errors(db, experiment_id)
        else:
            await store.resume_experiment(db, experiment_id)
        experiment = await store.get_experiment(db, experiment_id)
    scheduler.notify_changed(experiment_id)
    return experiment


@router.post("/experiments/{experiment_id}/checks")
async def add_experiment_check(
    experiment_id: UUID,
    check: Check,
    user: CurrentUser,
    database: DatabaseDep,
    scheduler: ExperimentSchedulerDep,
) -> Experiment:
    """Append a check to the design, and score the saved answers with it. No answer is generated.

    The experiment is `running` until `progress.pending_scores` is 0. A check that the design
    already has is not added again.
    """
    experiment = await get_experiment(experiment_id, user, database)
    # Only the check's own model is needed, so a column's model may have been removed since.
    design = experiment.design.model_copy(update={"columns": [], "checks": [check]})
    await validate_design(design, experiment.set_id, experiment.cap_usd, user.id, scheduler)
    async with database.open_user_transaction(user.id) as db:
        await store.add_check(db, experiment_id, check)
        experiment = await store.get_experiment(db, experiment_id)
    scheduler.notify_changed(experiment_id)
    return experiment


@router.delete("/experiments/{experiment_id}", status_code=204)
async def delete_experiment(
    experiment_id: UUID, user: CurrentUser, database: DatabaseDep, scheduler: ExperimentSchedulerDep
) -> None:
    """Delete an experiment with its results and votes. Sessions copied from its rows are kept.

    The deletion of a large experiment continues in the background.
    """
    async with database.open_user_transaction(user.id) as db:
        await store.mark_deleted(db, experiment_id)
    await scheduler.wait_until_idle(user.id, experiment_id, _DELETE_TIMEOUT_SECONDS)


@router.get("/experiments/{experiment_id}/summary")
async def summarize_experiment(
    experiment_id: UUID, user: CurrentUser, database: DatabaseDep, tag: str | None = None
) -> Summary:
    """Summarise the completed cells, or those with `tag`. The query reads every completed cell."""
    async with database.open_user_transaction(user.id) as db:
        plan = await store.get_plan(db, experiment_id)
        return await results.summarize_results(db, experiment_id, plan, tag and sanitize_text(tag))


@router.get("/experiments/{experiment_id}/rows")
async def list_grid_rows(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    show: RowFilter = "all",
    tag: str | None = None,
) -> Grid:
    """List a range of grid rows with truncated texts. A filter matches only completed rows.

    `errors` includes `unchecked` cells. In a `differing` row, one cell passed and another failed.
    """
    async with case_queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        plan, tag = await store.get_plan(db, experiment_id), tag and sanitize_text(tag)
        await mark_authors_shown(db, experiment_id)
        return await results.get_grid(
            db, experiment_id, plan, show=show, tag=tag, offset=offset, limit=limit
        )


async def _reveal_row(db: Connection, experiment_id: UUID, index: int) -> ExperimentPlan:
    """Return the experiment's plan, and record that its authors are shown.

    Raise `NotFoundError` if it has no row `index`.
    """
    plan = await store.get_plan(db, experiment_id)
    if index >= plan.row_count:
        raise NotFoundError("row")
    await mark_authors_shown(db, experiment_id)
    return plan


@router.get("/experiments/{experiment_id}/rows/{index}")
async def get_grid_row(
    experiment_id: UUID, index: _RowIndex, user: CurrentUser, database: DatabaseDep
) -> FullRow:
    """Return one row with its full prompts, answers and check results."""
    async with database.open_user_transaction(user.id) as db:
        plan = await _reveal_row(db, experiment_id, index)
        [row] = await results.load_rows(db, experiment_id, plan, [index])
    return row.parse_row(plan.design.repeats)


@router.post("/experiments/{experiment_id}/rows/{index}/session")
async def open_row_session(
    experiment_id: UUID, index: _RowIndex, user: CurrentUser, database: DatabaseDep
) -> Session:
    """Return the row's session, which the first request creates as a copy of the saved answers.

    Nothing that is done in the session changes the experiment's results.
    """
    async with database.open_user_transaction(user.id) as db:
        plan = await _reveal_row(db, experiment_id, index)
        return await row_sessions.open_row_session(db, user.id, experiment_id, plan, index)


@router.get("/experiments/{experiment_id}/rows/{index}/opinions")
async def list_grid_row_opinions(
    experiment_id: UUID, index: _RowIndex, user: CurrentUser, database: DatabaseDep
) -> Items[Opinion]:
    """List the judges' opinions on the row's turns, oldest first."""
    async with database.open_user_transaction(user.id) as db:
        await _reveal_row(db, experiment_id, index)
        return Items(items=await list_row_opinions(db, experiment_id, index))


@router.get("/experiments/{experiment_id}/next-vote")
@allow_guests("review")
async def find_next_vote(
    experiment_id: UUID,
    principal: CurrentPrincipal,
    database: DatabaseDep,
    after: Annotated[
        int | None, Query(ge=0, lt=2**31, description="Start the search after this row index")
    ] = None,
) -> NextVote:
    """Find the next row that has a turn with two different answers and no vote by the caller.

    The owner gets the rows in order, and a reviewer in the random order of their queue.
    """
    async with database.open_user_transaction(principal.id) as db:
        if isinstance(principal, Guest):
            return await next_vote.find_next_queued_vote(db, experiment_id, after)
        plan = await store.get_plan(db, experiment_id)
        return await next_vote.find_next_vote(db, experiment_id, plan, after)
