"""Compares each column with the baseline by people's votes, and recommends one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from abreast.experiments.comparison import wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.models import Difference, Preference, PreferenceItem
from abreast.experiments.comparison.pairing import Pairing, Side
from abreast.experiments.comparison.runs import Code, Run
from abreast.experiments.comparison.sides import get_cost_direction
from abreast.experiments.comparison.turn_votes import TurnVotes
from abreast.statistics.paired import adjust_alpha, get_conclusion
from abreast.statistics.stratified import KNOWN_STRATUM, StratifiedSample, estimate_mean

_METHOD = (
    "People chose the best of the answers to a prompt. The difference is in how often each side "
    "was chosen, and identical answers count as ties. Votes are averaged within a case, and the "
    "95% intervals are clustered by conversation, so several votes on one case count as one case. "
    "Cases on which the checks differ are weighted by their share of the set, not of the votes."
)


def build_preference(context: ComparisonContext, evidence: TurnVotes | None) -> Preference | None:
    """Return people's preference, or None if nobody has voted."""
    if evidence is None or not evidence.votes:
        return None
    baseline, names = context.own_baseline, context.run.header.names
    results = [
        _compare_columns(context, evidence, column, baseline)
        for column in range(len(names))
        if column != baseline
    ]
    return Preference(
        baseline=baseline,
        baseline_name=names[baseline],
        votes=len(evidence.votes),
        voters=len({vote.reviewer_id for vote in evidence.votes}),
        items=results,
        notes=list(_iter_notes(evidence, results)),
        method=_METHOD,
    )


def _compare_columns(
    context: ComparisonContext, evidence: TurnVotes, column: int, baseline: int
) -> PreferenceItem:
    turns, names = evidence.turns, context.run.header.names
    is_paired = turns.is_answered[:, column] & turns.is_answered[:, baseline]
    is_identical = is_paired & (turns.hashes[:, column] == turns.hashes[:, baseline])
    votes = [vote for vote in evidence.votes if {column, baseline} <= set(vote.columns)]
    values = [(column in vote.winners) - (baseline in vote.winners) for vote in votes]
    sample = turns.build_sample(is_paired & ~is_identical, votes, values)
    sample = replace(sample, strata=np.where(is_identical, KNOWN_STRATUM, sample.strata))
    alpha, margin = adjust_alpha(len(names) - 1), context.settings.margin
    overall = _estimate_difference(sample.select_units(is_paired), alpha, margin)
    differing = None
    if any(vote.selection == "differing" for vote in votes):
        subset = sample.select_units(is_paired & (turns.compute_strata(votes) > 0))
        differing = _estimate_difference(subset, alpha, margin)
    return PreferenceItem(
        **dict(overall),
        column=column,
        name=names[column],
        differing=differing,
        wins=values.count(1),
        ties=values.count(0),
        losses=values.count(-1),
        identical=int(is_identical.sum()),
        text=_describe_preference(names[column], names[baseline], overall, differing, margin),
    )


def _estimate_difference(sample: StratifiedSample, alpha: float, margin: float) -> Difference:
    case_count = len(np.unique(sample.case_ids[~np.isnan(sample.values)]))
    if not len(sample.values) or sample.has_unrated_stratum():
        return Difference(
            cases=case_count, difference=None, low=None, high=None, conclusion="undecided"
        )
    mean, low, high = estimate_mean(sample, alpha)
    conclusion = get_conclusion(low, high, margin)
    return Difference(cases=case_count, difference=mean, low=low, high=high, conclusion=conclusion)


def _describe_preference(
    name: str, baseline_name: str, overall: Difference, differing: Difference | None, margin: float
) -> str:
    estimate = overall if overall.difference is not None else differing
    if estimate is None or estimate.difference is None:
        return f"Too few cases have a queued vote to compare {name} with {baseline_name}."
    claim = {
        "better": f"prefer {name} to {baseline_name}",
        "worse": f"prefer {baseline_name} to {name}",
        "no_worse": f"rate {name} no worse than {baseline_name} within "
        + wording.format_margin(margin),
        "undecided": f"show no clear preference between {name} and {baseline_name}",
    }[estimate.conclusion]
    sign = -1 if estimate.conclusion == "worse" else 1
    values = estimate.difference, estimate.low or 0, estimate.high or 0
    low, mean, high = (
        wording.format_points(value, signed=True) for value in sorted(sign * v for v in values)
    )
    subject = "People" if estimate is overall else "On the cases where the checks differ, people"
    cases = wording.format_count(estimate.cases, "voted case")
    return f"{subject} {claim}: {mean} points ({low} to {high}), from {cases}."


def _iter_notes(evidence: TurnVotes, items: list[PreferenceItem]) -> Iterator[str]:
    if any(item.difference is None and item.differing for item in items):
        yield (
            "The votes cover only the cases where the checks differ. Queue all cases for a "
            "reviewer to estimate the preference on the whole set."
        )
    if count := sum(not vote.blind for vote in evidence.votes):
        yield f"Not blind: {count:,} of {wording.format_count(len(evidence.votes), 'vote')}."
    if count := sum(vote.selection is None for vote in evidence.votes):
        yield (
            f"Cast outside a queue: {wording.format_count(count, 'vote')}. These are not a random "
            "sample, so they enter the difference only on queued cases, or once all have a vote."
        )


def recommend_by_preference(
    context: ComparisonContext, preference: Preference
) -> tuple[int | None, str]:
    """Return the column that people's votes recommend, if any, and the reason as a sentence."""
    column, text = _choose_column(context, preference)
    if context.experiment.origin == "recheck":
        return None, f"On the rechecked cases only: {text}"
    return (None, f"So far: {text}") if context.experiment.status == "running" else (column, text)


def _is_cheaper(run: Run, column: int, baseline: int) -> bool:
    """Return whether `column` is shown to cost less, on the cases that both columns have ended."""
    cases = np.flatnonzero((run.outcomes[[column, baseline]] != Code.PENDING).all(axis=(0, 2)))
    candidate, other = (Side(run, i, cases, run.outcomes[i, cases]) for i in (column, baseline))
    alpha = adjust_alpha(len(run.outcomes) - 1)
    return get_cost_direction(Pairing(candidate, other, 0, {}), alpha) == -1


def _choose_column(context: ComparisonContext, preference: Preference) -> tuple[int | None, str]:
    items = sorted(preference.items, key=lambda item: (item.low is None, -(item.difference or 0)))
    accepted_conclusions, suffix = ["better"], ""
    if context.settings.goal == "cheapest":
        run, baseline = context.run, preference.baseline
        cheaper_items = [item for item in items if _is_cheaper(run, item.column, baseline)]
        if not cheaper_items:
            return None, f"{items[0].text} No column is shown to cost less than the baseline."
        items = sorted(cheaper_items, key=lambda item: np.nanmean(run.costs[item.column]))
        accepted_conclusions, suffix = ["better", "no_worse"], " {} costs less."
    if best := next((item for item in items if item.conclusion in accepted_conclusions), None):
        return best.column, best.text + suffix.format(best.name)
    if open_item := next((item for item in items if item.conclusion != "worse"), None):
        return None, open_item.text
    return preference.baseline, f"Keep {preference.baseline_name}. {items[0].text}"
