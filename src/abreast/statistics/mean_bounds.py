"""A cluster-robust confidence bound for a mean of values in [-1, 1].

It is Student's bound with a pseudo-observation and a term for skewness.
docs/statistics.md has the formulas.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.student_t import compute_critical_value

type FloatArray = NDArray[np.float64]
type Floats = FloatArray | float

ROUNDING_ERROR = 1e-12
"""A value of a smaller magnitude counts as 0."""
_LARGE_SAMPLE = 30
"""The number of non-zero clusters from which the pseudo-observation is of their typical size."""
_MAX_PSEUDO_WEIGHT = 2.0
"""Its weight if all values are 0. The bound is then about 3.7 / n, as Clopper and Pearson's is."""
_MIN_PSEUDO_WEIGHT = 0.5
_POOLED_WEIGHT = 0.25
_MAX_EXTREME_WEIGHT = 0.7
_LARGE_SQUARE_SUM = 10
"""The sum of the clusters' squared values from which no extreme cluster is assumed to be unseen."""


class Clusters:
    """A partition of the cases into independent groups."""

    def __init__(self, case_count: int, cluster_ids: NDArray[Any] | None = None) -> None:
        self.case_count, sizes = case_count, np.ones(case_count)
        self._order: NDArray[np.intp] | None = None
        if cluster_ids is not None:
            order = np.argsort(cluster_ids)
            sorted_ids = cluster_ids[order]
            self._starts = np.flatnonzero(np.r_[True, sorted_ids[1:] != sorted_ids[:-1]])
            if len(self._starts) < case_count:
                self._order, sizes = order, np.diff(self._starts, append=case_count)
        self.count = len(sizes)
        self.weights: FloatArray = sizes / case_count

    @cached_property
    def effective_count(self) -> float:
        """Kish's effective number of clusters."""
        return 1 / float(np.square(self.weights).sum())

    def compute_contributions(self, values: FloatArray) -> FloatArray:
        """Return each cluster's contribution to the mean of the cases' `values`."""
        if self._order is not None:
            values = np.add.reduceat(values[..., self._order], self._starts, axis=-1)
        return values / self.case_count


class Moments(NamedTuple):
    """The statistics of a sample that its bounds depend on."""

    mean: Floats
    variance: Floats
    """The variance of the mean. `third_moment` is the mean's third central moment."""
    third_moment: Floats
    nonzero_count: Floats
    """`effective_count` times the share of the cases whose cluster's sum is not 0."""
    effective_count: float
    within_share: Floats = 0.0
    """The share of the cases' mean square that is within clusters. It is 0 without clusters."""

    def negate_values(self) -> Moments:
        """Return the moments of the negated sample."""
        return self._replace(mean=-self.mean, third_moment=-self.third_moment)


def compute_moments(values: FloatArray, clusters: Clusters) -> Moments:
    """Return the moments of the mean over the last axis of `values`, with CR2 residuals."""
    weights, contributions = clusters.weights, clusters.compute_contributions(values)
    mean = contributions.sum(axis=-1)
    residuals = contributions - weights * mean[..., None]
    if clusters.count > 1:
        residuals /= np.sqrt(1 - weights)
    squares = residuals * residuals
    variance = squares.sum(axis=-1)
    within_share: Floats = 0.0
    if clusters.count < clusters.case_count:
        mean_square = np.square(values).mean(axis=-1)
        between_square = (np.square(contributions) / weights).sum(axis=-1)
        within_square = np.maximum(mean_square - between_square, 0)
        within_share = within_square / np.maximum(mean_square, ROUNDING_ERROR**2)
        # A few large clusters determine `variance`, and may be near the mean by chance. The pooled
        # variance assumes that they vary as much as the small ones.
        pooled = (between_square - mean * mean) * (1 - within_share) / clusters.effective_count
        variance = variance + _POOLED_WEIGHT * np.maximum(pooled - variance, 0)
    return Moments(
        mean,
        variance,
        (squares * residuals).sum(axis=-1),
        (weights * (np.abs(contributions) > ROUNDING_ERROR * weights)).sum(axis=-1)
        * clusters.effective_count,
        clusters.effective_count,
        within_share,
    )


def compute_upper_bound(moments: Moments, alpha: float) -> FloatArray:
    """Return the upper bound of the two-sided confidence interval at level 1 - `alpha`."""
    mean, variance, third_moment, nonzero_count, effective_count, within_share = moments
    if effective_count <= 1 + ROUNDING_ERROR:
        return np.ones_like(mean)
    # A sample can miss a rare large value altogether, so a pseudo-observation lies above the mean.
    # It is at 1 if few clusters are non-zero or nearly all are at -1, else at their typical size.
    sparsity = np.maximum(1 - nonzero_count / _LARGE_SAMPLE, 0)
    extreme_share = np.maximum(sparsity, np.minimum(mean, 0) ** 6)
    extreme_residual = (1 - mean) / effective_count
    square_sum = variance + mean * mean / effective_count
    typical_residual = np.sqrt(square_sum / np.maximum(nonzero_count, 1))
    pseudo_residual = typical_residual + extreme_share * (extreme_residual - typical_residual)
    pseudo_weight = _MIN_PSEUDO_WEIGHT + sparsity * (_MAX_PSEUDO_WEIGHT - _MIN_PSEUDO_WEIGHT)
    # Noise in single cases makes most clusters slightly non-zero, which says nothing about how
    # often a whole cluster is at 1. A second pseudo-observation stands for such a cluster.
    extreme_scarcity = np.maximum(1 - square_sum * effective_count**2 / _LARGE_SQUARE_SUM, 0)
    extreme_weight = _MAX_EXTREME_WEIGHT * within_share * (1 - sparsity) * extreme_scarcity
    for weight, residual in ((pseudo_weight, pseudo_residual), (extreme_weight, extreme_residual)):
        variance = variance + weight * residual**2
        third_moment = third_moment + weight * residual**3
    # Skewness only widens a bound. One large residual can determine it, and narrowing the other
    # bound on that evidence loses coverage.
    variance_slope = np.maximum(third_moment, 0) / np.maximum(variance, ROUNDING_ERROR**4)
    t = compute_critical_value(alpha, max(effective_count - 1, 1))
    bound: FloatArray = np.minimum(mean + t * np.sqrt(variance) + t * t / 4 * variance_slope, 1)
    return bound


def compute_lower_bound(moments: Moments, alpha: float) -> FloatArray:
    """Return the lower bound of the two-sided confidence interval at level 1 - `alpha`."""
    return -compute_upper_bound(moments.negate_values(), alpha)
