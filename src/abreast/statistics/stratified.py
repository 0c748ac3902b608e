"""Estimates a mean from people's ratings of a stratified random sample.

docs/statistics.md derives the method under "Pooled votes".
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.intervals import compute_wilson_interval
from abreast.statistics.mean_bounds import (
    Clusters,
    FloatArray,
    compute_lower_bound,
    compute_moments,
    compute_upper_bound,
)
from abreast.statistics.paired import ALPHA, PASS_RANGE, ValueRange
from abreast.statistics.student_t import compute_critical_value

DIFFERENCE_RANGE: ValueRange = (-1.0, 1.0)
KNOWN_STRATUM = -1
"""The stratum of the units whose value is 0 without a rating, such as identical answers."""


class MeanEstimate(NamedTuple):
    mean: float
    low: float
    high: float


class Kappa(NamedTuple):
    rate: float
    """The probability that two raters of one unit agree."""
    estimate: MeanEstimate | None
    """Fleiss's kappa, or None if all ratings are equal."""


@dataclass(frozen=True)
class StratifiedSample:
    """Parallel arrays with one element for each unit that could have been rated."""

    values: FloatArray
    """The mean of the unit's ratings, or NaN if it is not in the sample."""
    strata: NDArray[np.integer]
    """The units of one stratum had the same probability of being rated."""
    case_ids: NDArray[np.integer]
    """Non-negative. Each case has the same weight, which its units share."""
    cluster_ids: NDArray[Any]
    value_range: ValueRange = DIFFERENCE_RANGE
    """`DIFFERENCE_RANGE` or `PASS_RANGE`."""

    def select_units(self, mask: NDArray[np.bool_]) -> StratifiedSample:
        arrays = self.values[mask], self.strata[mask], self.case_ids[mask], self.cluster_ids[mask]
        return StratifiedSample(*arrays, self.value_range)

    def has_unrated_stratum(self) -> bool:
        rated_strata = self.strata[~np.isnan(self.values)]
        return not np.isin(self.strata, [KNOWN_STRATUM, *np.unique(rated_strata)]).all()


class _WeightedClusters(Clusters):
    def __init__(self, cluster_ids: NDArray[Any], unit_weights: FloatArray) -> None:
        super().__init__(len(cluster_ids), cluster_ids)
        self._scales = unit_weights / unit_weights.mean()
        self.weights = super().compute_contributions(self._scales)

    def compute_contributions(self, values: FloatArray) -> FloatArray:
        return super().compute_contributions(values * self._scales)


def estimate_mean(sample: StratifiedSample, alpha: float = ALPHA) -> MeanEstimate:
    """Return the mean over all units, and its confidence interval at level 1 - `alpha`.

    `sample` needs at least one unit. The interval holds whichever values an unrated stratum has,
    and the estimate gives such a stratum the middle of the range.
    """
    lowest, highest = sample.value_range
    weights = 1 / np.bincount(sample.case_ids)[sample.case_ids]
    weights /= weights.sum()
    # The clustered variance of these values is that of the estimate, including the strata's shares.
    linearized_values = np.zeros(len(weights))
    squared_margins, worst_case_margins, within_variance = np.zeros(2), np.zeros(2), 0.0
    for stratum in np.unique(sample.strata[sample.strata != KNOWN_STRATUM]):
        members = sample.strata == stratum
        rated = members & ~np.isnan(sample.values)
        share = weights[members].sum()
        if not rated.any():
            linearized_values[members] = (lowest + highest) / 2
            worst_case_margins += share * (highest - lowest) / 2
            continue
        clusters = _WeightedClusters(sample.cluster_ids[rated], weights[rated])
        (mean, low, high), variance = _estimate_stratum(sample, rated, clusters, alpha)
        linearized_values[members] = mean
        linearized_values[rated] += (sample.values[rated] - mean) * share / weights[rated].sum()
        margins = share * np.array([mean - low, high - mean])
        if clusters.count > 1:
            squared_margins += margins**2
            within_variance += share**2 * variance
        else:
            worst_case_margins += margins
    clusters = _WeightedClusters(sample.cluster_ids, weights)
    moments = compute_moments(linearized_values, clusters)
    t = compute_critical_value(alpha, max(clusters.effective_count - 1, 1))
    squared_margins += t**2 * max(float(moments.variance) - within_variance, 0)
    mean = float(moments.mean)
    below, above = (np.sqrt(squared_margins) + worst_case_margins).tolist()
    if (sample.strata == KNOWN_STRATUM).all():
        # Another case might differ, although none of these does.
        below = above = float(compute_upper_bound(moments, alpha))
    return MeanEstimate(mean, max(mean - below, lowest), min(mean + above, highest))


def _estimate_stratum(
    sample: StratifiedSample, rated: NDArray[np.bool_], clusters: Clusters, alpha: float
) -> tuple[MeanEstimate, float]:
    """Return the estimate for the units at `rated`, and its variance."""
    values, (lowest, highest) = sample.values[rated], sample.value_range
    # The bounds allow for rare non-zero values, so a rate's more frequent outcome becomes 0.
    origin = round(values.mean()) if sample.value_range == PASS_RANGE else 0
    moments = compute_moments(values - origin, clusters)
    mean = origin + float(moments.mean)
    if sample.value_range == PASS_RANGE and clusters.count == len(values) and alpha == ALPHA:
        bounds = compute_wilson_interval(min(max(mean, 0), 1), clusters.effective_count)
        return MeanEstimate(mean, *bounds), float(moments.variance)
    estimate = MeanEstimate(
        mean,
        max(origin + float(compute_lower_bound(moments, alpha)), lowest),
        min(origin + float(compute_upper_bound(moments, alpha)), highest),
    )
    return estimate, float(moments.variance)


def estimate_kappa(ratings: Sequence[Sequence[Hashable]], cluster_ids: NDArray[Any]) -> Kappa:
    """Return the agreement of `ratings`, which has two or more categories for each of its units.

    Units have equal weight, whatever their number of raters.
    """
    category_shares: Counter[Hashable] = Counter()
    unit_shares = [
        {category: count / len(unit) for category, count in Counter(unit).items()}
        for unit in ratings
    ]
    for shares in unit_shares:
        category_shares.update(shares)
    rates = np.array(
        [
            (len(unit) * sum(share**2 for share in shares.values()) - 1) / (len(unit) - 1)
            for unit, shares in zip(ratings, unit_shares, strict=True)
        ]
    ).round(12)
    units = np.arange(len(rates))
    rate = estimate_mean(StratifiedSample(rates, units * 0, units, cluster_ids, PASS_RANGE))
    if len(category_shares) == 1:
        return Kappa(rate.mean, None)
    chance = sum((total / len(rates)) ** 2 for total in category_shares.values())
    kappa, low, high = (max((value - chance) / (1 - chance), -1) for value in rate)
    return Kappa(rate.mean, MeanEstimate(kappa, low, high))
