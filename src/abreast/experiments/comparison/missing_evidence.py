"""Finds the gaps in a comparison that would let a regression pass a gate."""

from collections.abc import Iterator, Sequence

import numpy as np

from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.items import compare_cases
from abreast.experiments.comparison.models import ComparisonItem, Difference
from abreast.experiments.comparison.runs import Code, Indexes
from abreast.statistics.paired import adjust_alpha

_SECOND_TEST_ALPHA_SHARE = 0.2


def find_missing_evidence(
    context: ComparisonContext, items: Sequence[ComparisonItem]
) -> str | None:
    """Return the reason why an interval's lack of a regression would mean nothing, if any."""
    return next((reason for item in items for reason in _iter_reasons(context, item)), None)


def _iter_reasons(context: ComparisonContext, item: ComparisonItem) -> Iterator[str]:
    pairing, match, settings = context.pairings[item.column], context.match, context.settings
    if item.difference is None:
        yield item.text
        return
    shared_count = int(np.count_nonzero(match.is_comparable))
    case_count = min(len(match.run.case_keys), len(match.other.case_keys))
    if 2 * shared_count < case_count:
        yield (
            f"Only {shared_count:,} of {case_count:,} cases have the same input, expected values "
            "and checks in both runs. Run the baseline again."
        )
    yield from _iter_unscored_reasons(
        context, item, item, np.arange(pairing.case_count), context.alpha
    )
    gated_tags = [tag for tag in item.tags if tag.is_gated]
    tag_alpha = adjust_alpha(len(context.pairings), len(gated_tags))
    for tag in gated_tags:
        if tag.difference is not None:
            cases, scope = pairing.find_cases(context.run.tags[tag.tag]), f" on the tag {tag.tag}"
            yield from _iter_unscored_reasons(context, item, tag, cases, tag_alpha, scope)
    is_accepted = settings.gate.require_no_worse and item.conclusion in ("better", "no_worse")
    if is_accepted and _has_more_baseline_errors(item):
        scored = compare_cases(pairing, pairing.is_scored, context.alpha, settings.margin)
        if scored.conclusion not in ("better", "no_worse"):
            yield (
                f"{item.name} is no worse than {item.baseline.name} only because errors of the "
                "latter count as not passed. Retry them."
            )


def _has_more_baseline_errors(item: ComparisonItem) -> bool:
    baseline, candidate = item.baseline_results, item.results
    return baseline.errors / baseline.cells > candidate.errors / candidate.cells


def _iter_unscored_reasons(
    context: ComparisonContext,
    item: ComparisonItem,
    result: Difference,
    cases: Indexes,
    alpha: float,
    scope: str = "",
) -> Iterator[str]:
    """Yield why errors and unchecked cells invalidate `result`, which compares `cases`."""
    pairing = context.pairings[item.column]
    if 2 * np.count_nonzero(pairing.has_results[cases]) < len(cases):
        yield (
            f"Most cases of {item.name} or of {item.baseline.name}{scope} ended in an error or "
            "are unchecked. Retry them."
        )
    is_scored = pairing.is_scored[cases]
    if result.conclusion == "worse" or is_scored.all():
        return
    # Without errors of the candidate, the excluded cases could only have raised the upper bound,
    # so this test replaces the first. With them it is a second test, which adds false alarms.
    if (pairing.candidate.codes[cases] == Code.ERROR).any():
        alpha *= _SECOND_TEST_ALPHA_SHARE
    scored = compare_cases(pairing, cases[is_scored], alpha, context.settings.margin)
    if scored.conclusion == "worse":
        yield (
            f"{item.name} is worse than {item.baseline.name}{scope} on the cases that have no "
            "error and no unchecked cell. Retry the others."
        )
