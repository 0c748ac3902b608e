"""Confidence intervals for a proportion, where the repeated trials of a case are correlated."""

from collections.abc import Collection
from math import sqrt
from statistics import NormalDist

Z_SCORE_95 = NormalDist().inv_cdf(0.975)

Tally = tuple[int, int, int]
"""A case's success count and failure count, and the number of cases with those counts."""


def estimate_rate(
    tallies: Collection[Tally], *, by_trial: bool = False
) -> tuple[float, float, float]:
    """Return the success rate and the lower and upper bounds of its 95% confidence interval.

    Cases have equal weight, or trials do if `by_trial` is true.

    The interval is the Wilson score interval at the effective sample size: the number of
    independent trials that would give the variance observed among the cases' rates. That size is
    the number of cases if there are no repeats, or if all cases have equally many repeats and each
    case's repeats agree.
    """
    weighted_rates = [
        (successes / (successes + failures), successes + failures if by_trial else 1, case_count)
        for successes, failures, case_count in tallies
    ]
    total_weight = sum(weight * case_count for _, weight, case_count in weighted_rates)
    squared_weight_sum = sum(weight**2 * case_count for _, weight, case_count in weighted_rates)
    rate = (
        sum(case_rate * weight * case_count for case_rate, weight, case_count in weighted_rates)
        / total_weight
    )
    min_trials, max_trials = (
        total_weight**2 / squared_weight_sum,
        sum((successes + failures) * case_count for successes, failures, case_count in tallies),
    )
    max_variance = rate * (1 - rate)
    squared_deviation_sum = sum(
        (weight * (case_rate - rate)) ** 2 * case_count
        for case_rate, weight, case_count in weighted_rates
    )
    # Add one pseudo-case with the maximum variance, so that a few cases whose rates are equal by
    # chance do not give a narrow interval.
    squared_deviation_sum += (
        max_variance * squared_weight_sum / sum(case_count for _, _, case_count in tallies)
    )
    effective_trials = (
        min(max(max_variance * total_weight**2 / squared_deviation_sum, min_trials), max_trials)
        if max_variance
        else min_trials
    )
    return rate, *compute_wilson_interval(rate, effective_trials)


def compute_wilson_interval(rate: float, trials: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval, which is valid for few `trials` and at 0 and 100%."""
    shrinkage = Z_SCORE_95**2 / trials
    center = (rate + shrinkage / 2) / (1 + shrinkage)
    half_width = sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)
    return max(0, min(rate, center - half_width)), min(1, max(rate, center + half_width))
