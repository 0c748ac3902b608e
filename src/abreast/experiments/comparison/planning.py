"""Validates an experiment's decision settings, and predicts what it can detect before it runs."""

import asyncio
from itertools import batched
from uuid import UUID

from abreast.cases.models import MUST_PASS_TAG
from abreast.core.errors import InvalidInputError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import baselines, ordering, sets, store
from abreast.experiments.comparison import wording
from abreast.experiments.comparison.context import find_run_source
from abreast.experiments.comparison.criteria import match_checks
from abreast.experiments.decision_settings import DecisionSettings, GateSettings
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.race_rules import validate_race
from abreast.statistics import betting, paired, power

_SQL = load_queries(__file__)
_CASES_PER_BATCH = 1000


async def _match_baselines(
    db: Connection, plan: ExperimentPlan, settings: DecisionSettings
) -> tuple[dict[int, int], int]:
    """Return the baseline of each column that would be compared, and the baselines' repeats."""
    design, layout = plan.design, plan.prompt_set.layout
    other = (
        (await find_run_source(db, settings.against)).header.design if settings.against else None
    )
    columns = baselines.match_baseline_columns(design, other, layout, settings)
    has_checks = bool(match_checks(design.checks, (other or design).checks))
    return columns if has_checks else {}, (other or design).repeats


async def validate_decision(
    db: Connection, plan: ExperimentPlan, settings: DecisionSettings
) -> None:
    """Raise an error if `settings` names a missing baseline, or has a gate that can never pass."""
    if settings.race:
        validate_race(plan, settings)
    columns, _ = await _match_baselines(db, plan, settings)
    gate, design, layout = settings.gate, plan.design, plan.prompt_set.layout
    if gate.needs_baseline and not columns:
        if not design.checks:
            raise InvalidInputError("A gate compares pass rates, so it needs a check.")
        if settings.against:
            raise InvalidInputError("The baseline has none of this run's checks. Run it again.")
        if len(baselines.list_comparable_columns(design, layout)) < len(design.columns):
            raise InvalidInputError(baselines.LOGGED_BASELINE_MESSAGE)
        raise InvalidInputError(
            "The gate needs a baseline: a second column, an earlier experiment or a results file."
        )
    has_case_rules = bool(gate.tags or gate.must_pass_tags or gate.min_tag_pass_rates)
    has_case_rules |= gate.min_pass_rate is not None
    if settings.race and (has_case_rules or (gate.is_enabled and layout.must_pass_column)):
        raise InvalidInputError(
            f"A race may stop before it has run the cases that a gate by tag, by {MUST_PASS_TAG} "
            "cases or by minimum pass rate needs. Use either the race or those rules."
        )
    if gate.is_enabled:
        plan = plan if plan.case_positions else await ordering.draw_sample(db, plan)
        await _validate_gated_tags(db, plan, gate)
    if gate.needs_baseline and settings.against:
        await _validate_baseline_run(db, plan, settings.against)


async def _validate_gated_tags(db: Connection, plan: ExperimentPlan, gate: GateSettings) -> None:
    """Raise an error unless each tag of `gate` has a case in `plan`."""
    gated_tags = {*gate.tags, *gate.must_pass_tags, *gate.min_tag_pass_rates}
    found_tags: set[str] = set()
    positions = plan.case_positions or range(plan.case_count)
    for batch in batched(positions, _CASES_PER_BATCH, strict=False):
        if gated_tags <= found_tags:
            return
        tags = await sets.map_cases(db, plan.prompt_set, batch, lambda case: case.tags)
        found_tags.update(*tags.values())
    if missing_tags := gated_tags - found_tags:
        listing = ", ".join(sorted(found_tags)[:20]) + ", …" * (len(found_tags) > 20)
        raise InvalidInputError(
            f"The gate names the tag {min(missing_tags)}, which no case of this run has. "
            + (f"The tags are: {listing}." if found_tags else "The cases have no tags.")
        )


async def _validate_baseline_run(db: Connection, plan: ExperimentPlan, against: UUID) -> None:
    header = (await find_run_source(db, against)).header
    if not header.is_complete:
        raise InvalidInputError(
            f"The baseline {header.title} is a run that has not finished, so no gate could pass."
        )
    positions = list(plan.case_positions or range(plan.case_count))
    _, _, shared_count = await _count_clusters(db, plan.prompt_set.id, positions, against)
    if not shared_count:
        raise InvalidInputError(
            f"The baseline {header.title} has none of this run's cases, so no gate could pass."
        )


async def validate_decision_change(
    db: Connection, experiment_id: UUID, settings: DecisionSettings
) -> None:
    """Validate new `settings`. `against` is cleared if it is the experiment's own id."""
    experiment = await store.get_experiment(db, experiment_id)
    if settings.against == experiment_id:
        settings.against = None
    if settings.race != experiment.decision.race:
        raise InvalidInputError("`decision.race` cannot change after the experiment has started.")
    await validate_decision(db, await store.get_plan(db, experiment_id), settings)


async def predict_detectable_drop(
    db: Connection, plan: ExperimentPlan, settings: DecisionSettings
) -> tuple[float | None, str | None]:
    """Return the smallest drop that the run would detect, and a sentence about it."""
    columns, baseline_repeats = await _match_baselines(db, plan, settings)
    if not columns:
        return None, None
    positions = plan.case_positions or range(plan.case_count)
    cluster_count, effective_count, shared_count = await _count_clusters(
        db, plan.prompt_set.id, list(positions), settings.against
    )
    repeats = round(2 / (1 / plan.design.repeats + 1 / baseline_repeats))
    alpha = paired.adjust_alpha(len(columns))
    if settings.race:
        alpha = betting.compute_equivalent_alpha(alpha)
    drop = await asyncio.to_thread(
        power.predict_detectable_difference,
        *(round(effective_count), repeats, alpha, settings.margin),
    )
    cases = wording.format_count(shared_count, "case")
    if settings.against:
        cases = f"the {cases} that the baseline also has"
    if cluster_count < shared_count:
        cases += f" in {wording.format_count(cluster_count, 'independent group')}"
    if drop is None:
        return None, f"With {cases}, this run cannot reliably detect any difference."
    disagreement = wording.format_percent(power.DEFAULT_DISAGREEMENT)
    return drop, (
        f"With {cases}, this run would detect a drop of about {wording.format_points(drop)} "
        f"points, if the two sides disagree on {disagreement} of the cases."
    )


async def _count_clusters(
    db: Connection, set_id: UUID, positions: list[int], against: UUID | None
) -> tuple[int, float, int]:
    await db.execute("set local jit = off")
    [record] = await db.fetch(_SQL["count_clusters"], set_id, positions, against)
    return record["clusters"], record["effective_clusters"], record["cases"]
