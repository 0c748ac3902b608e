"""Says how many more cases or repeats would decide a comparison, and what they would cost."""

from math import floor

import numpy as np

from abreast.core import limits
from abreast.experiments.comparison import wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.judges import figures
from abreast.experiments.comparison.models import Difference, EvidenceNeeded, MoreEvidence
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.comparison.runs import Code
from abreast.statistics import paired, power
from abreast.statistics.prediction_powered import CorrectedMean

_MAX_SUGGESTED_MARGIN_POINTS = 10


def _create_empty_evidence(context: ComparisonContext) -> EvidenceNeeded:
    return EvidenceNeeded(
        **dict.fromkeys(["cases", "cases_usd", "repeats", "repeats_usd", "action"]),
        available_cases=context.plan.prompt_set.cases - context.plan.case_count,
        is_repeats_lower_bound=False,
        text="",
    )


def estimate_needed_labels(context: ComparisonContext, mean: CorrectedMean) -> EvidenceNeeded:
    """Return how more labels would narrow an undecided difference that labels have corrected."""
    needed, (_, low, high) = (
        _create_empty_evidence(context),
        mean.compute_estimate(context.power_alpha),
    )
    forecasts = figures.forecast_labels(mean, context.power_alpha)
    needed.text = figures.describe_forecasts(forecasts, high - low, "label") or (
        "Every judged answer has a label, so only more cases would narrow the interval."
    )
    return needed


def estimate_needed_evidence(
    context: ComparisonContext, pairing: Pairing, result: Difference
) -> EvidenceNeeded:
    """Return what would decide the undecided `result` of `pairing`."""
    plan, margin, sample = context.plan, context.settings.margin, pairing.sample
    needed = _create_empty_evidence(context)
    if _is_decided_when_checked(context, pairing):
        needed.text = "Retrying the unchecked cells would probably decide it."
        return needed
    totals = power.estimate_evidence_needed(
        sample, context.power_alpha, margin, is_baseline_fixed=context.is_across_runs
    )
    row_usd = _estimate_row_cost(context)
    if totals.cases and totals.cases * plan.design.repeats <= limits.EXPERIMENT_ROWS:
        needed.cases = wording.round_estimate(max(totals.cases - sample.case_count, 1))
        needed.cases_usd = row_usd and row_usd * needed.cases * plan.design.repeats
    max_repeats = min(limits.REPEATS_PER_CASE, limits.EXPERIMENT_ROWS // plan.case_count)
    if plan.design.repeats < (totals.repeats or 0) <= max_repeats:
        needed.repeats = (totals.repeats or 0) - plan.design.repeats
        needed.repeats_usd = row_usd and row_usd * needed.repeats * plan.case_count
        needed.is_repeats_lower_bound = totals.is_repeats_lower_bound
    if context.is_complete and context.experiment.origin != "recheck":
        needed.action = _choose_action(context, needed)
    needed.text = _describe_evidence(context, needed, result)
    return needed


def _is_decided_when_checked(context: ComparisonContext, pairing: Pairing) -> bool:
    """Return whether only the unchecked cells keep the comparison undecided."""
    is_checked = ~np.any(
        np.hstack([pairing.candidate.codes, pairing.baseline.codes]) == Code.UNCHECKED, axis=1
    )
    if is_checked.all() or not is_checked.any():
        return False
    _, low, high = pairing.estimate_difference(
        pairing.sample.select_cases(is_checked), context.alpha
    )
    return paired.get_conclusion(low, high, context.settings.margin) != "undecided"


def _estimate_row_cost(context: ComparisonContext) -> float | None:
    """Return the mean cost of a row with its judges, or None if a part of it is unknown."""
    run, design, total_usd = context.run, context.plan.design, 0.0
    for index, column in enumerate(design.columns):
        if column.kind != "logged":
            costs = run.costs[index][run.outcomes[index] < Code.ERROR]
            if not len(costs) or np.isnan(costs).any():
                return None
            total_usd += float(costs.mean())
    if any(check.model_name for check in design.checks):
        judge_usd = context.experiment.spent_usd - run.paid_usd
        if not run.paid_cell_count or (total_usd and judge_usd < 1e-9):
            return None
        total_usd += max(judge_usd, 0) / run.paid_cell_count * len(design.columns)
    return total_usd


def _choose_action(context: ComparisonContext, needed: EvidenceNeeded) -> MoreEvidence | None:
    """Prefer the set's other cases, which reduce the variance between cases too."""
    plan = context.plan
    available_count = min(
        needed.available_cases, limits.EXPERIMENT_ROWS // plan.design.repeats - plan.case_count
    )
    if context.is_across_runs:  # A saved baseline does not get the new cases.
        available_count = 0
    # Repeats whose effect is not yet measured are a worse purchase than too few new cases.
    are_repeats_enough = needed.repeats and not needed.is_repeats_lower_bound
    if needed.cases and available_count >= (needed.cases if are_repeats_enough else 1):
        return MoreEvidence(limit=plan.case_count + min(needed.cases, available_count))
    return MoreEvidence(repeats=plan.design.repeats + needed.repeats) if needed.repeats else None


def suggest_margin(result: Difference) -> str | None:
    """Return the smallest whole margin at which `result` is no worse, if that is a usual one."""
    points = floor(-(result.low or 0) * 100) + 1
    return wording.format_margin(points / 100) if points <= _MAX_SUGGESTED_MARGIN_POINTS else None


def _describe_evidence(
    context: ComparisonContext, needed: EvidenceNeeded, result: Difference
) -> str:
    sentences = ["The difference is too small to forecast how many cases would decide it."]
    if needed.cases:
        where = " in both runs" if context.is_across_runs else ""
        cases = wording.format_count(needed.cases, "more case")
        cost = wording.format_cost(needed.cases_usd)
        sentences = [f"About {cases}{where}{cost} would probably decide it."]
        if needed.available_cases and not context.is_across_runs:
            sentences.append(f"The set has {needed.available_cases:,} more.")
    if needed.repeats:
        repeats = wording.format_count(needed.repeats, "more repeat") + " of each case"
        repeats += wording.format_cost(needed.repeats_usd)
        sentences.append(
            f"Repeats help only if the answers vary between them; it would take at least {repeats}."
            if needed.is_repeats_lower_bound
            else f"{repeats} would probably decide it{' too' * bool(needed.cases)}."
        )
    elif needed.cases:
        sentences.append("More repeats alone would not.")
    if not (context.settings.margin or needed.cases) and (margin := suggest_margin(result)):
        sentences.append(f"With a margin of {margin}, it would count as no worse.")
    return " ".join(sentences)
