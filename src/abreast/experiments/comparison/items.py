"""Compares one column with its baseline: overall, by tag, by score, and in cost and latency."""

from typing import Any

import numpy as np

from abreast.cases.checks import Check
from abreast.experiments.comparison import corrections, wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.evidence import estimate_needed_evidence, estimate_needed_labels
from abreast.experiments.comparison.experiment_runs import SCORED_KINDS
from abreast.experiments.comparison.models import (
    ComparisonItem,
    Difference,
    ScoreComparison,
    TagComparison,
)
from abreast.experiments.comparison.pairing import Pairing
from abreast.experiments.comparison.runs import Indexes, Mask
from abreast.experiments.comparison.sides import (
    compute_cost_change,
    compute_latency_change,
    compute_mean,
    describe_baseline,
    summarize_side,
)
from abreast.statistics import paired, power
from abreast.statistics.betting import compute_equivalent_alpha
from abreast.statistics.mean_bounds import FloatArray
from abreast.statistics.paired import PairedSample

_MAX_DISPLAYED_TAGS = 50
_JUDGE_RANGE = (1.0, 5.0)
_TOLERANCE = 1e-12


def compare_cases(
    pairing: Pairing, selection: Indexes | Mask | None, alpha: float, margin: float
) -> Difference:
    """Compare the pass rates on the pairing's cases at `selection`, or on all of them."""
    differences = pairing.differences if selection is None else pairing.differences[selection]
    if np.isnan(differences).all():
        return Difference(
            cases=len(differences), difference=None, low=None, high=None, conclusion="undecided"
        )
    if mean := pairing.correct_difference(selection):
        alpha = compute_equivalent_alpha(alpha) if pairing.is_race else alpha
        difference, low, high = mean.compute_estimate(alpha)
    else:
        sample = pairing.sample if selection is None else pairing.sample.select_cases(selection)
        difference, low, high = pairing.estimate_difference(sample, alpha)
    conclusion = paired.get_conclusion(low, high, margin)
    return Difference(
        cases=len(differences),
        difference=difference,
        low=low,
        high=high,
        conclusion=conclusion,
        labels=mean.label_count if mean else 0,
    )


def build_item(context: ComparisonContext, column: int) -> ComparisonItem:
    pairing, match, margin = context.pairings[column], context.match, context.settings.margin
    overall = compare_cases(pairing, None, context.alpha, margin)
    name, baseline = context.run.header.names[column], describe_baseline(context, pairing.baseline)
    detectable = needed = cases_needed = None
    race = context.run.header.race
    stop_reason = race.columns[column].reason if race else None
    describe = (
        _describe_beaten if stop_reason == "beaten" and not overall.labels else describe_difference
    )
    if overall.labels and (mean := pairing.correct_difference()):
        detectable = corrections.estimate_detectable_difference(mean, context.power_alpha, margin)
        if overall.conclusion == "undecided":
            needed = estimate_needed_labels(context, mean)
    elif overall.difference is not None:
        sample = pairing.gate_sample if context.settings.gate.needs_baseline else pairing.sample
        detectable = power.compute_detectable_difference(sample, context.power_alpha, margin)
        if overall.conclusion == "undecided" and not stop_reason:
            needed = estimate_needed_evidence(context, pairing, overall)
            cases_needed = needed.cases and overall.cases + needed.cases
    return ComparisonItem(
        **dict(overall),
        **_count_changes(pairing.differences),
        column=column,
        name=name,
        baseline=baseline,
        is_beaten=stop_reason == "beaten",
        detectable_difference=detectable,
        added=len(match.added_cases),
        removed=len(match.removed_cases),
        incomparable=match.incomparable_count,
        cases_needed=cases_needed,
        needed=needed,
        results=summarize_side(pairing, pairing.candidate),
        baseline_results=summarize_side(pairing, pairing.baseline),
        cost_change=compute_cost_change(pairing),
        latency_change=compute_latency_change(pairing),
        scores=_compare_scores(context, pairing),
        tags=_compare_tags(context, pairing),
        recheck=None,
        text=describe(name, baseline.name, overall, margin, len(context.pairings)) + ".",
    )


def _describe_beaten(
    name: str, baseline_name: str, result: Difference, margin: float, interval_count: int
) -> str:
    """Like `describe_difference`, but the race's result replaces an `undecided` conclusion."""
    if result.conclusion != "undecided" or result.difference is None:
        return describe_difference(name, baseline_name, result, margin, interval_count)
    direction = "ahead of" if result.difference > 0 else "behind"
    return (
        f"{name} was beaten in the race, and was {wording.format_points(abs(result.difference))} "
        f"points {direction} {baseline_name} on {wording.format_count(result.cases, 'case')}"
    )


def describe_difference(
    name: str, baseline_name: str, result: Difference, margin: float, interval_count: int
) -> str:
    """Return the conclusion of `result` with its interval, as a sentence without a full stop.

    `interval_count` is the number of intervals that hold together with 95% confidence.
    """
    interval = "joint 95% interval" if interval_count > 1 else "95% interval"
    if result.difference is None or result.low is None or result.high is None:
        return f"{name} and {baseline_name} have no checked case in common"
    if result.conclusion in ("better", "worse"):
        near, far = sorted([abs(result.low), abs(result.high)])
        size, near_text, far_text = map(wording.format_points, (abs(result.difference), near, far))
        return (
            f"{name} is {result.conclusion} than {baseline_name} by {size} points "
            f"({interval} {near_text} to {far_text})"
        )
    if result.conclusion == "undecided":
        low, high = map(wording.format_points, (-result.low, result.high))
        return f"{name} may be from {low} points worse to {high} points better than {baseline_name}"
    difference, low, high = (
        wording.format_points(value, signed=True)
        for value in (result.difference, result.low, result.high)
    )
    return (
        f"{name} is no worse than {baseline_name} within {wording.format_margin(margin)} "
        f"({difference} points, {interval} {low} to {high})"
    )


def _count_changes(differences: FloatArray) -> dict[str, Any]:
    return {
        "fixed": int(np.count_nonzero(differences > _TOLERANCE)),
        "broken": int(np.count_nonzero(differences < -_TOLERANCE)),
    }


def _compare_tags(context: ComparisonContext, pairing: Pairing) -> list[TagComparison]:
    tags, gated_tags = context.run.tags, list(dict.fromkeys(context.settings.gate.tags))
    displayed_tags = sorted(tags.keys() - gated_tags, key=lambda tag: (-len(tags[tag]), tag))
    comparisons = []
    for family in (gated_tags, displayed_tags[:_MAX_DISPLAYED_TAGS]):
        alpha = paired.adjust_alpha(len(context.pairings), len(family))
        for tag in family:
            cases = pairing.find_cases(tags.get(tag, np.arange(0)))
            result = compare_cases(pairing, cases, alpha, context.settings.margin)
            rates = [
                compute_mean(side.means.mean[cases])
                for side in (pairing.candidate, pairing.baseline)
            ]
            if result.labels and (mean := pairing.correct_difference(cases)):
                rates = [estimate.value for estimate in mean.estimate_sides()]
            comparisons.append(
                TagComparison(
                    **dict(result),
                    **_count_changes(pairing.differences[cases]),
                    tag=tag,
                    rate=rates[0],
                    baseline_rate=rates[1],
                    is_gated=family is gated_tags,
                )
            )
    return comparisons


def _sample_scores(
    pairing: Pairing, index: int, other_index: int, kind: str
) -> PairedSample | None:
    """Return the scores of the cases to which a check applies. A missing score is unchecked."""
    candidate, baseline = pairing.candidate, pairing.baseline
    if index not in candidate.run.scores or other_index not in baseline.run.scores:
        return None
    scores = candidate.select_values(candidate.run.scores[index])
    others = baseline.select_values(baseline.run.scores[other_index])
    has_scores = ~np.isnan(scores).all(axis=1), ~np.isnan(others).all(axis=1)
    if not (has_scores[0] & has_scores[1]).any():
        return None
    observed_range = paired.infer_range(scores.ravel(), others.ravel())
    if not np.isfinite(np.subtract(*observed_range) ** 2 * len(scores) ** 2):
        return None
    value_range = _JUDGE_RANGE if kind == "judge" else observed_range
    sample = pairing.build_sample(others, scores, value_range)
    return sample.select_cases(has_scores[0] | has_scores[1])


def _format_score_name(check: Check) -> str:
    """Return the check's label. An unnamed Python check is named after its function."""
    if check.kind == "python" and check.value and not check.name:
        return check.value.rpartition(":")[2]
    return check.label


def _compare_scores(context: ComparisonContext, pairing: Pairing) -> list[ScoreComparison]:
    checks = context.plan.design.checks
    samples = {
        index: sample
        for index, other_index in context.match.checks.items()
        if checks[index].kind in SCORED_KINDS
        and (sample := _sample_scores(pairing, index, other_index, checks[index].kind))
    }
    alpha, comparisons = paired.adjust_alpha(len(context.pairings), len(samples)), []
    for index, sample in samples.items():
        difference, low, high = pairing.estimate_difference(sample, alpha)
        is_higher_better = not checks[index].negate
        is_known = ~np.isnan(sample.candidate.mean - sample.baseline.mean)
        comparisons.append(
            ScoreComparison(
                cases=sample.case_count,
                difference=difference,
                low=low,
                high=high,
                conclusion=paired.get_conclusion(
                    *((low, high) if is_higher_better else (-high, -low))
                ),
                check=index,
                name=_format_score_name(checks[index]),
                mean=float(sample.candidate.mean[is_known].mean()),
                baseline_mean=float(sample.baseline.mean[is_known].mean()),
                is_higher_better=is_higher_better,
            )
        )
    return comparisons
