"""Computes a pass rate and its confidence interval."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from abreast.statistics.intervals import Tally, estimate_rate
from abreast.statistics.mean_bounds import (
    Clusters,
    compute_lower_bound,
    compute_moments,
    compute_upper_bound,
)
from abreast.statistics.models import PassRate
from abreast.statistics.paired import ALPHA


class ClusterTally(NamedTuple):
    """The results of equal clusters. A `Tally` is the special case of one case in each."""

    passed: int
    failed: int
    cluster_count: int
    size: int = 1
    """The number of cases in each cluster."""
    rate: float | None = None
    """The mean of its cases' pass rates. None means that they have equally many checked cells."""

    def get_rate(self) -> float:
        return self.passed / (self.passed + self.failed) if self.rate is None else self.rate


def compute_pass_rate(
    tallies: Collection[Tally | ClusterTally], error_count: int = 0
) -> PassRate | None:
    """Return the pass rate of `tallies`, or None if they are empty.

    Their failures include the `error_count` errors.
    """
    clusters = [ClusterTally(*tally) for tally in tallies if (tally[0] + tally[1]) * tally[2]]
    if not clusters:
        return None
    case_count = sum(tally.size * tally.cluster_count for tally in clusters)
    passed = sum(tally.passed * tally.cluster_count for tally in clusters)
    failed = sum(tally.failed * tally.cluster_count for tally in clusters)
    if any(tally.size > 1 for tally in clusters):
        rate, low, high = _estimate_clustered_rate(clusters)
    else:
        rate, low, high = estimate_rate([tally[:3] for tally in clusters])
    return PassRate(
        rate=rate,
        low=low,
        high=high,
        cases=case_count,
        passed=passed,
        failed=failed - error_count,
        errors=error_count,
    )


def _estimate_clustered_rate(tallies: list[ClusterTally]) -> tuple[float, float, float]:
    """Return the rate and its bounds. A Wilson interval would undercover with unequal sizes."""
    counts = [tally.cluster_count for tally in tallies]
    sizes = np.repeat([tally.size for tally in tallies], counts)
    rates = np.repeat(np.repeat([tally.get_rate() for tally in tallies], counts), sizes)
    clusters = Clusters(len(rates), np.repeat(np.arange(len(sizes)), sizes))
    rate = float(rates.mean())
    # The bounds allow for rare non-zero values, so the more frequent outcome becomes 0.
    origin = round(rate)
    moments = compute_moments(rates - origin, clusters)
    low = origin + float(compute_lower_bound(moments, ALPHA))
    high = origin + float(compute_upper_bound(moments, ALPHA))
    return rate, max(low, 0), min(high, 1)
