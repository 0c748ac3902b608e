"""Grades a check's labelled answers with another rubric or model. It saves no score."""

import asyncio
from dataclasses import dataclass
from hashlib import sha256
from uuid import UUID

import numpy as np

from abreast.cases.checks import Check
from abreast.checks.models import CheckResult
from abreast.checks.runner import CheckRunner
from abreast.core import limits
from abreast.core.errors import ConflictError, InvalidInputError
from abreast.db.pool import Connection
from abreast.experiments import costs, sets, store
from abreast.experiments.calibration.checks import GradedCell, GradedCells, load_graded_cells
from abreast.experiments.cell_loader import load_turns
from abreast.experiments.cells import PendingCell, PendingRow
from abreast.experiments.check_judge import CheckJudge
from abreast.experiments.comparison import experiment_runs, wording
from abreast.experiments.comparison.context import find_run_source
from abreast.experiments.comparison.judges import figures
from abreast.experiments.comparison.judges.models import JudgeTrial, JudgeTrialResult, NewJudgeTrial
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.request_sizes import RequestSizer, RequestTokens
from abreast.experiments.run import RunDependencies
from abreast.experiments.stopping import RunStoppedError
from abreast.statistics import paired
from abreast.statistics.prediction_powered import Estimate
from abreast.votes.blindness import mark_authors_shown

_CONCURRENCY = 8
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class _TrialPlan:
    plan: ExperimentPlan
    check: Check
    graded_cells: list[GradedCell]
    cells: list[PendingCell]
    has_cap: bool

    def list_requests(self) -> list[RequestTokens]:
        sizer = RequestSizer({})
        return [
            request
            for graded, cell in zip(self.graded_cells, self.cells, strict=True)
            for request in sizer.list_judge_requests(
                cell.case, cell.setup, self.check, graded.answer.length // _BYTES_PER_TOKEN
            )
        ]


async def _change_check(db: Connection, plan: ExperimentPlan, trial: NewJudgeTrial) -> Check:
    checks = plan.design.checks
    if trial.check >= len(checks) or not (check := checks[trial.check]).model_name:
        raise InvalidInputError(f"check is {trial.check}, which is not a check with a judge.")
    if trial.rubric and check.kind != "judge":
        raise InvalidInputError(f"The {check.kind} check takes no rubric. Change only model_name.")
    check = check.model_copy(
        update={
            "value": trial.rubric or check.value,
            "model_name": trial.model_name or check.model_name,
        }
    )
    await sets.validate_templates(db, plan.prompt_set, check.list_templates())
    return check


async def _plan_trial(db: Connection, experiment_id: UUID, trial: NewJudgeTrial) -> _TrialPlan:
    experiment = await store.get_experiment(db, experiment_id)
    plan = await store.get_plan(db, experiment_id)
    check = await _change_check(db, plan, trial)
    header = (await find_run_source(db, experiment_id)).header
    run = await experiment_runs.load_run(db, header, plan, with_checks=True)
    if not (graded_cells := (await load_graded_cells(db, run, trial.check)).cells):
        raise ConflictError("No answer that this judge graded has a label. Label some first.")
    # The order is a hash of the position, so that each trial takes the same random subset.
    graded_cells = sorted(
        graded_cells, key=lambda cell: sha256(repr(cell.answer[:2]).encode()).digest()
    )
    graded_cells = sorted(graded_cells[: limits.JUDGE_TRIAL_ANSWERS], key=lambda c: c.answer[:2])
    indexes = sorted({cell.answer.row for cell in graded_cells})
    rows = {
        index: PendingRow(index, cases, plan.render_setups(cases))
        for index, cases in zip(indexes, await plan.load_cases(db, indexes), strict=True)
    }
    cells = [PendingCell(rows[cell.answer.row], cell.answer.column) for cell in graded_cells]
    await load_turns(db, experiment_id, cells)
    return _TrialPlan(plan, check, graded_cells, cells, experiment.cap_usd is not None)


async def run_trial(
    dependencies: RunDependencies, user_id: UUID, experiment_id: UUID, trial: NewJudgeTrial
) -> JudgeTrial:
    """Estimate the cost of `trial`, and grade the answers unless it is a dry run."""
    services = dependencies.services
    database = services.database.allow_long_transactions()
    async with database.open_user_transaction(user_id) as db:
        trial_plan = await _plan_trial(db, experiment_id, trial)
    model_name = trial_plan.check.model_name or ""
    services.providers.validate_model(model_name)
    await services.providers.authorize_model(model_name, user_id)
    design = trial_plan.plan.design.model_copy(update={"checks": [trial_plan.check], "columns": []})
    price = (await costs.resolve_prices(services.providers, design))[model_name]
    requests = trial_plan.list_requests()
    estimate = JudgeTrial(
        answers=len(trial_plan.cells),
        requests=len(requests),
        likely_usd=price.compute_cost(requests) if price.is_known else None,
        result=None,
    )
    if trial.dry_run:
        return estimate
    async with database.open_user_transaction(user_id) as db:
        await services.spending_caps.enforce_caps(db, [model_name], estimate.likely_usd or 0)
        await dependencies.quota.admit_prompt(db, user_id, 0)
    judge = CheckJudge(services, user_id, experiment_id, has_cap=trial_plan.has_cap)
    results = await _grade_cells(CheckRunner(judge, dependencies.embedder), trial_plan)
    async with database.open_user_transaction(user_id) as db:
        estimate.result = await _summarize_trial(db, trial_plan, results)
        if estimate.result.disagreements:
            await mark_authors_shown(db, experiment_id)
    return estimate


async def _grade_cells(runner: CheckRunner, trial_plan: _TrialPlan) -> list[CheckResult | None]:
    semaphore = asyncio.Semaphore(_CONCURRENCY)

    async def grade_cell(cell: PendingCell) -> CheckResult | None:
        async with semaphore:
            return await runner.run_check(
                trial_plan.check, cell.case, cell.setup.context_text, cell.turns
            )

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(grade_cell(cell)) for cell in trial_plan.cells]
    except* RunStoppedError as errors:
        reason = str(errors.exceptions[0].args[0] or "The server is unavailable.")
        raise ConflictError(f"The trial stopped. {reason}") from None
    finally:
        await runner.stop_subprocess()
    return [task.result() for task in tasks]


async def _summarize_trial(
    db: Connection, trial_plan: _TrialPlan, results: list[CheckResult | None]
) -> JudgeTrialResult:
    pairs = [
        (cell, cell.replace_grade(result.passed, result.detail or ""))
        for cell, result in zip(trial_plan.graded_cells, results, strict=True)
        if result and result.passed is not None
    ]
    if not pairs:
        reason = next((result.detail for result in results if result), "")
        raise ConflictError(f"The judge graded no answer. {reason}")
    before, after = (GradedCells(cells) for cells in zip(*pairs, strict=True))
    is_decided, change = before.label_means != 0.5, None
    text = "People are evenly split on every answer."
    if count := int(np.count_nonzero(is_decided)):
        old, new = (1.0 - cells.is_disagreement[is_decided] for cells in (before, after))
        means = (paired.average_repeats(np.arange(count), values, count) for values in (old, new))
        change = Estimate(
            *paired.estimate_difference(
                paired.PairedSample(next(means), next(means), before.cluster_ids[is_decided])
            )
        )
        value, low, high = (wording.format_points(number, signed=True) for number in change)
        text = (
            f"The changed judge agrees with {new.sum():,.0f} of "
            f"{wording.format_count(count, 'label')}, and the current one with {old.sum():,.0f}: "
            f"{value} points (95% interval {low} to {high})."
        )
    return JudgeTrialResult(
        before=before.build_confusion_matrix(),
        after=after.build_confusion_matrix(),
        length_bias=after.measure_length_bias(),
        change=change and figures.convert_estimate(change),
        failures=len(results) - len(pairs),
        disagreements=await after.list_disagreements(db, trial_plan.plan),
        text=text,
    )
