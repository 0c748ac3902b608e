"""Defines the HTTP routes for the calibration of an experiment's judges."""

from typing import Annotated
from uuid import UUID

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.errors import InvalidInputError
from abreast.core.routing import create_api_router, inject_service
from abreast.core.user_queue import UserQueue
from abreast.db.pool import DatabaseDep
from abreast.experiments import store
from abreast.experiments.baselines import get_own_baseline
from abreast.experiments.calibration.checks import calibrate_check
from abreast.experiments.calibration.trials import run_trial
from abreast.experiments.comparison import experiment_runs
from abreast.experiments.comparison.context import find_run_source
from abreast.experiments.comparison.judges.models import Calibration, JudgeTrial, NewJudgeTrial
from abreast.experiments.comparison.judges.verdicts import load_verdicts
from abreast.experiments.run import RunDependencies
from abreast.votes.blindness import mark_authors_shown

router = create_api_router("Experiments")

_queue = UserQueue(2)
"""Limits the pooled connections and the memory of requests that read all cells of a run."""
_trial_queue = UserQueue(8)


@router.get("/experiments/{experiment_id}/calibration")
async def get_calibration(
    experiment_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    baseline: Annotated[
        int | None,
        Query(ge=0, description="The column with which verdicts compare the others."),
    ] = None,
) -> Calibration:
    """Measure each of the experiment's judges against people's labels and votes.

    There is an item for each check with a judge, and for each model and rubric with verdicts.
    """
    database = database.allow_long_transactions()
    async with _queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        experiment = await store.get_experiment(db, experiment_id)
        plan = await store.get_plan(db, experiment_id)
        header, design = (await find_run_source(db, experiment_id)).header, plan.design
        if baseline is None:
            baseline = get_own_baseline(plan.design, plan.prompt_set.layout, experiment.decision)
        if baseline >= len(design.columns):
            raise InvalidInputError(
                f"baseline is {baseline}, but must be below {len(design.columns)}."
            )
        items = []
        if indexes := [index for index, check in enumerate(design.checks) if check.model_name]:
            run = await experiment_runs.load_run(db, header, plan, with_checks=True)
            items = [await calibrate_check(db, plan, run, index) for index in indexes]
        for verdicts in await load_verdicts(db, experiment_id, baseline, header.names):
            items.append(await verdicts.build_calibration(db, plan))
        if any(item.disagreements for item in items):
            await mark_authors_shown(db, experiment_id)
        return Calibration(names=header.names, baseline=baseline, items=items)


@router.post("/experiments/{experiment_id}/calibration/trials")
async def try_judge(
    experiment_id: UUID,
    trial: NewJudgeTrial,
    user: CurrentUser,
    dependencies: Annotated[RunDependencies, inject_service(RunDependencies)],
) -> JudgeTrial:
    """Grade a check's labelled answers with another rubric or model, and compare the agreement.

    The requests count towards the experiment's cost and cap. Its scores do not change.
    """
    async with _trial_queue.acquire_slot(user.id):
        return await run_trial(dependencies, user.id, experiment_id, trial)
