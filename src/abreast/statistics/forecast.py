"""Forecasts the confidence intervals of a run that has not happened, without simulating it."""

from collections.abc import Callable
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from abreast.statistics.mean_bounds import (
    ROUNDING_ERROR,
    FloatArray,
    Moments,
    compute_lower_bound,
    compute_upper_bound,
)

_QUANTILE_COUNT = 200
NORMAL_QUANTILES = np.array(
    [NormalDist().inv_cdf((index + 0.5) / _QUANTILE_COUNT) for index in range(_QUANTILE_COUNT)]
)
_SEARCH_PRECISION = 1.005


class Forecast(NamedTuple):
    """Equally likely confidence intervals."""

    low: FloatArray
    high: FloatArray

    def compute_worse_rate(self, margin: float) -> float:
        return float(np.mean((self.high < 0) & (self.low <= -margin)))

    def compute_no_worse_rate(self, margin: float) -> float:
        """Return the probability of `no_worse` or `better`."""
        return float(np.mean(self.low > -margin))

    def compute_decision_rate(self, margin: float) -> float:
        return self.compute_worse_rate(margin) + self.compute_no_worse_rate(margin)


def forecast_intervals(
    expected: Moments,
    alpha: float,
    unchecked_gaps: tuple[float, float] = (0.0, 0.0),
    random_share: float = 1.0,
    step: float = 0.0,
) -> Forecast:
    """Return the intervals at evenly spaced quantiles of the mean, given its `expected` moments.

    `unchecked_gaps` are the distances by which unchecked cells extend the lower and upper bounds.
    `random_share` is the variance of the forecast over `expected.variance`. It is 1 on new cases.
    A non-zero `step` is the spacing of the values that the mean can have.
    """
    variance = max(float(expected.variance), ROUNDING_ERROR**2)
    # The third moment over the variance is the slope of the sample variance on the sample mean.
    slope = expected.third_moment / variance
    z = NORMAL_QUANTILES
    deviations = z * sqrt(variance * random_share) + (z * z - 1) / 6 * slope * random_share
    if step:
        deviations = np.round((expected.mean + deviations) / step) * step - expected.mean
    means = np.clip(expected.mean + deviations, -1, 1)
    variances = np.maximum(variance + slope * deviations, 0)
    # In a sparse sample, the non-zero count and the third moment move with the mean as well.
    count, nonzero_count = expected.effective_count, max(float(expected.nonzero_count), 1e-9)
    sparsity = 1 - min(nonzero_count / count, 1) ** 2
    square_sum = variance + expected.mean**2 / count
    growth = (variances + means**2 / count) / square_sum - 1
    third_moment_slope = max(sparsity * variance / nonzero_count, float(slope) ** 2)
    moments = Moments(
        means,
        variances,
        expected.third_moment + third_moment_slope * deviations,
        np.minimum(expected.nonzero_count * (1 + sparsity * growth), count),
        count,
        expected.within_share,
    )
    return Forecast(
        compute_lower_bound(moments, alpha) - unchecked_gaps[0],
        compute_upper_bound(moments, alpha) + unchecked_gaps[1],
    )


def find_threshold(is_enough: Callable[[float], bool], low: float, high: float) -> float | None:
    """Return the least value in (`low`, `high`] that `is_enough`, within 0.5%, or None."""
    if low >= high or not is_enough(high):
        return None
    while high > low * _SEARCH_PRECISION:
        middle = sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
