"""Plans the experiments that add evidence to a comparison. The parent's results never change."""

from array import array
from dataclasses import dataclass, replace
from uuid import UUID

import numpy as np

from abreast.core import limits
from abreast.core.errors import ConflictError, InvalidInputError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import ordering, store
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.models import MoreEvidence, RecheckOptions
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Column, Design, Experiment, NewExperiment
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.reuse import RemainingWork
from abreast.generation.models import Setup

_SQL = load_queries(__file__)
_MAX_TITLE_LENGTH = 200


@dataclass(frozen=True)
class FollowUp:
    request: NewExperiment
    plan: ExperimentPlan


def _build_follow_up(
    parent: Experiment,
    plan: ExperimentPlan,
    options: MoreEvidence | RecheckOptions,
    title: str,
    decision: DecisionSettings,
) -> FollowUp:
    request = NewExperiment(
        **dict(plan.design),
        set_id=parent.set_id,
        title=title[:_MAX_TITLE_LENGTH],
        cap_usd=parent.cap_usd if options.cap_usd is None else options.cap_usd,
        concurrency=parent.concurrency,
        decision=decision,
        parent_id=parent.id,
    )
    return FollowUp(request, plan)


def _require_stopped(experiment: Experiment) -> None:
    if experiment.status == "running":
        raise ConflictError("The experiment is still running. Wait until it ends, or cancel it.")


async def plan_extension(db: Connection, parent_id: UUID, options: MoreEvidence) -> FollowUp:
    """Plan a copy of an experiment with more repeats or cases."""
    parent, plan = await store.get_experiment(db, parent_id), await store.get_plan(db, parent_id)
    _require_stopped(parent)
    if parent.origin == "recheck":
        raise InvalidInputError(
            "A recheck cannot be extended. Recheck its parent with more repeats."
        )
    design, set_size = plan.design, plan.prompt_set.cases
    repeats = options.repeats or min(design.repeats + (not options.limit), limits.REPEATS_PER_CASE)
    case_count = min(options.limit or plan.case_count, set_size)
    sizes, parent_sizes = (repeats, case_count), (design.repeats, plan.case_count)
    if repeats < design.repeats or case_count < plan.case_count or sizes == parent_sizes:
        raise InvalidInputError(
            f"Raise `repeats` above {design.repeats} or `limit` above {plan.case_count:,}, and "
            f"lower neither. The set has {set_size:,} cases."
        )
    limit = case_count if case_count < set_size else None
    new_plan = replace(plan, design=design.model_copy(update={"repeats": repeats, "limit": limit}))
    if case_count > plan.case_count:
        new_plan = await ordering.draw_sample(db, replace(new_plan, case_positions=None))
    return _build_follow_up(parent, new_plan, options, parent.title, parent.decision)


def _map_case_indexes(parent_plan: ExperimentPlan, plan: ExperimentPlan) -> list[int | None]:
    """Return the index in `plan` of each case of `parent_plan`, or None if it lacks the case."""
    positions = plan.case_positions or range(plan.case_count)
    indexes = {position: index for index, position in enumerate(positions)}
    return list(map(indexes.get, parent_plan.case_positions or range(parent_plan.case_count)))


async def find_remaining_work(
    db: Connection, parent_id: UUID, plan: ExperimentPlan
) -> RemainingWork:
    """Return the requests that `plan` needs after it takes the parent's cells."""
    parent_plan, design = await store.get_plan(db, parent_id), plan.design
    turn_counts = np.zeros((len(design.columns), plan.row_count), np.uint8)
    for column, rows, counts in await db.fetch(
        _SQL["count_copied_turns"],
        *(parent_id, _map_case_indexes(parent_plan, plan)),
        *(parent_plan.design.repeats, design.repeats),
    ):
        turn_counts[column, rows] = counts
    judges = [index for index, check in enumerate(design.checks) if check.model_name]
    pending_rows = [array("i", np.flatnonzero(counts == 0).tolist()) for counts in turn_counts]
    return RemainingWork(
        [bytearray(counts) for counts in turn_counts],
        {
            (check_index, column): rows
            for check_index in (None, *judges)
            for column, rows in enumerate(pending_rows)
        },
        answer_count=None,
    )


async def copy_cells(
    db: Connection, parent_id: UUID, experiment_id: UUID, plan: ExperimentPlan
) -> None:
    """Copy the parent's cells that have no error, with their answers and scores."""
    parent_plan = await store.get_plan(db, parent_id)
    if parent_plan.design.checks != plan.design.checks:
        raise ConflictError("A check has just been added to the experiment. Try again.")
    await db.execute(
        _SQL["copy_cells"],
        *(parent_id, _map_case_indexes(parent_plan, plan)),
        *(parent_plan.design.repeats, plan.design.repeats, experiment_id),
    )


def plan_recheck(context: ComparisonContext, pairing: Pairing, options: RecheckOptions) -> FollowUp:
    """Plan an experiment that generates the changed cases of `pairing` again.

    A baseline in another run is generated too, if this experiment can reproduce it and its set-up
    differs. Two new runs of one set-up would differ only by noise, even after a provider's drift.
    """
    parent, plan = context.experiment, context.plan
    _require_stopped(parent)
    cases = pairing.candidate.cases[np.abs(pairing.differences) > 0].tolist()
    if not cases:
        raise InvalidInputError("No case was fixed or broken, so there is nothing to recheck.")
    columns = [_detach_column(plan.design, pairing.candidate.column)]
    other_design = pairing.baseline.run.header.design
    baseline = _detach_column(other_design, pairing.baseline.column)
    is_reproducible = (
        baseline.kind == "model" and other_design.tool_results == plan.design.tool_results
    )
    is_unchanged = all(
        getattr(baseline, name) == getattr(columns[0], name)
        for name in (*Setup.model_fields, "prompts")
    )
    if not context.is_across_runs or (is_reproducible and not is_unchanged):
        columns.insert(0, baseline)
    changes = {"columns": columns, "prompts": [], "repeats": options.repeats, "limit": len(cases)}
    positions = [plan.get_position(case * plan.design.repeats) for case in cases]
    new_plan = ExperimentPlan(plan.design.model_copy(update=changes), plan.prompt_set, positions)
    title = f"Recheck of {parent.title}"
    return _build_follow_up(parent, new_plan, options, title, DecisionSettings())


def _detach_column(design: Design, index: int) -> Column:
    """Return a column that has the design's prompts as its own."""
    column = design.columns[index]
    return column.model_copy(update={"prompts": column.prompts or design.prompts})
