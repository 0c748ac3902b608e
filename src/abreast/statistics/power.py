"""What a paired comparison can detect, and how much more evidence would decide it."""

from collections.abc import Sequence
from math import ceil
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from abreast.statistics.drop_models import LostPasses, ShiftedScores, fit_drop_model
from abreast.statistics.forecast import NORMAL_QUANTILES, find_threshold, forecast_intervals
from abreast.statistics.mean_bounds import ROUNDING_ERROR, Moments
from abreast.statistics.paired import (
    ALPHA,
    CaseMeans,
    PairedSample,
    estimate_difference,
    get_conclusion,
)

POWER = 0.8
_DROP_POWER = 0.83
"""The target for a detectable drop. The noise in its estimate costs about three points."""
_MAX_CLUSTER_COST = 0.05
DEFAULT_DISAGREEMENT = 0.2
"""The assumed share of cases on which two columns' outcomes differ, before any run."""
DEFAULT_NOISE_SHARE = 0.4
"""The assumed share of the disagreement that repeats average out."""
DEFAULT_PASS_RATE = 0.7
_MIN_DROP = 1e-9
_MAX_CASES = 10_000_000
_MAX_REPEATS = 1000


class EvidenceNeeded(NamedTuple):
    """The size at which a run is decided with probability `POWER`."""

    cases: int | None
    """The total number of cases that decides if the observed difference is true, or None."""
    repeats: int | None
    """The total number of repeats on the present cases, or None if no number decides."""
    is_repeats_lower_bound: bool
    """True if a column has no repeats, so that `repeats` assumes that all variance is noise."""


def compute_detectable_difference(
    sample: PairedSample, alpha: float = ALPHA, margin: float = 0.0
) -> float | None:
    """Return the smallest drop that is `worse` with probability `POWER`, or None if none is."""
    model, width = fit_drop_model(sample), sample.range_width
    # Clusters make the estimate noisier, in proportion to the loss of effective sample size.
    cluster_cost = 1 / sample.clusters.effective_count - 1 / sample.case_count
    target_power = _DROP_POWER + min(cluster_cost, _MAX_CLUSTER_COST)
    gaps = _compute_unchecked_gaps(sample)
    drop = _find_detectable_drop(model, alpha, margin / width, gaps, target_power)
    return drop and drop * width


def predict_detectable_difference(
    case_count: int,
    repeats: int = 1,
    alpha: float = ALPHA,
    margin: float = 0.0,
    disagreement: float = DEFAULT_DISAGREEMENT,
    *,
    noise_share: float = DEFAULT_NOISE_SHARE,
    pass_rate: float = DEFAULT_PASS_RATE,
) -> float | None:
    """Return the detectable drop in a pass rate before a run. Count each cluster as one case.

    `disagreement` is the share of cases on which single answers of the two columns differ.
    """
    if case_count < 2:
        return None
    # The variances are of one case. One column's noise is half of the noise in a difference.
    averaged_noise = disagreement * noise_share * (1 - 1 / repeats)
    differing_share = min(disagreement * repeats**0.5, 1)
    pass_variance = max(pass_rate * (1 - pass_rate) - averaged_noise / 2, 0)
    null = Moments(
        0.0,
        (disagreement - averaged_noise) / case_count,
        0.0,
        differing_share * case_count,
        case_count,
    )
    passes = Moments(
        pass_rate,
        pass_variance / case_count,
        pass_variance * (1 - 2 * pass_rate) / case_count**2,
        pass_rate * case_count,
        case_count,
    )
    model = LostPasses(null, passes, 1 / (case_count * repeats))
    return _find_detectable_drop(model, alpha, margin, (0.0, 0.0))


def compute_no_worse_failure_rate(
    sample: PairedSample, alpha: float = ALPHA, margin: float = 0.0
) -> float:
    """Return the probability that an unchanged set-up falls short of `no_worse` at `margin`."""
    null = fit_drop_model(sample).null
    # The rate is concave in the disagreement, so the observed one understates it on average.
    # Counting one more differing cluster removes most of that bias.
    ratio = 1 + 1 / max(float(null.nonzero_count), 1)
    null = null._replace(
        variance=null.variance * ratio,
        nonzero_count=min(float(null.nonzero_count) * ratio, null.effective_count),
    )
    forecast = forecast_intervals(null, alpha, _compute_unchecked_gaps(sample))
    return 1 - forecast.compute_no_worse_rate(margin / sample.range_width)


def combine_failure_rates(failure_rates: Sequence[float]) -> float:
    """Return the probability that any of several unchanged columns with one baseline fails.

    Half of the variance of each difference is the baseline's noise, which all of them share.
    """
    normal, pass_probabilities = NormalDist(), np.ones_like(NORMAL_QUANTILES)
    for rate in failure_rates:
        threshold = normal.inv_cdf(min(max(1 - rate, ROUNDING_ERROR), 1 - ROUNDING_ERROR))
        pass_probabilities *= [normal.cdf(threshold * 2**0.5 - z) for z in NORMAL_QUANTILES]
    return max(1 - float(pass_probabilities.mean()), *failure_rates)


def estimate_evidence_needed(
    sample: PairedSample,
    alpha: float = ALPHA,
    margin: float = 0.0,
    *,
    is_baseline_fixed: bool = False,
) -> EvidenceNeeded:
    """Return the cases or repeats that would decide `sample`. Both are None if it is decided.

    With `is_baseline_fixed`, the baseline is a saved run, so only the candidate gets more repeats.
    """
    _, low, high = estimate_difference(sample, alpha)
    if get_conclusion(low, high, margin) != "undecided":
        return EvidenceNeeded(None, None, False)
    observed = sample.optimistic_moments._replace(
        mean=sample.checked_difference / sample.range_width
    )
    gaps, variance = _compute_unchecked_gaps(sample), float(observed.variance)

    def is_decided(expected: Moments, random_share: float = 1.0) -> bool:
        forecast = forecast_intervals(expected, alpha, gaps, random_share)
        return forecast.compute_decision_rate(margin / sample.range_width) >= POWER

    def are_cases_enough(case_count: float) -> bool:
        ratio = case_count / sample.case_count
        return is_decided(
            Moments(
                observed.mean,
                variance / ratio,
                observed.third_moment / ratio**2,
                observed.nonzero_count * ratio,
                observed.effective_count * ratio,
                observed.within_share,
            )
        )

    sides = [sample.candidate] if is_baseline_fixed else [sample.baseline, sample.candidate]
    side_noises = [_estimate_noise_variance(side) for side in sides]
    is_lower_bound = None in side_noises
    noise = sum(side_noise or 0 for side_noise in side_noises) / sample.range_width**2
    noise = variance if is_lower_bound else min(noise, variance)
    repeats = max(float(sample.candidate.repeats.max()), 1)

    def are_repeats_enough(repeat_count: float) -> bool:
        ratio = repeat_count / repeats
        new_variance = variance - noise + noise / ratio
        # More repeats also reveal differences in cases whose few answers were equal by chance.
        nonzero_count = observed.nonzero_count * ratio ** (1 if is_lower_bound else 0.25)
        expected = observed._replace(
            variance=new_variance,
            third_moment=observed.third_moment * (new_variance / variance) ** 1.5,
            nonzero_count=min(float(nonzero_count), observed.effective_count),
        )
        # The mean moves by the noise of the present answers, which the added ones average out. A
        # lower bound ignores that, and takes the observed difference as exact.
        forecast_variance = noise / ratio if is_lower_bound else noise - noise / ratio
        return is_decided(expected, forecast_variance / new_variance)

    cases_needed = find_threshold(are_cases_enough, sample.case_count, _MAX_CASES)
    repeats_needed = None
    if noise > ROUNDING_ERROR**2:
        repeats_needed = find_threshold(are_repeats_enough, repeats, _MAX_REPEATS)
    return EvidenceNeeded(
        None if cases_needed is None else ceil(cases_needed),
        None if repeats_needed is None else ceil(repeats_needed),
        is_lower_bound and repeats_needed is not None,
    )


def _find_detectable_drop(
    model: LostPasses | ShiftedScores,
    alpha: float,
    margin: float,
    gaps: tuple[float, float],
    target_power: float = _DROP_POWER,
) -> float | None:
    def is_detected(drop: float) -> bool:
        return model.forecast_drop(drop, alpha, gaps).compute_worse_rate(margin) >= target_power

    return find_threshold(is_detected, _MIN_DROP, model.max_drop)


def _compute_unchecked_gaps(sample: PairedSample) -> tuple[float, float]:
    """Return how far unchecked cells can move the difference down and up, in range widths."""
    difference = sample.checked_difference / sample.range_width
    return (
        max(difference - float(sample.pessimistic_moments.mean), 0),
        max(float(sample.optimistic_moments.mean) - difference, 0),
    )


def _estimate_noise_variance(side: CaseMeans) -> float | None:
    """Return the variance of `side`'s mean on fixed cases, or None if no case has repeats."""
    variances = side.variance / np.maximum(side.repeats, 1)
    variances = variances[~np.isnan(variances)]
    return float(variances.mean()) / len(side.mean) if len(variances) else None
