"""The paired difference between two columns: its confidence interval and its conclusion.

docs/statistics.md derives the method. Arrays have the cases on their last axis. The functions that
return arrays also accept leading axes, with which simulations evaluate many runs in one call.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.mean_bounds import (
    Clusters,
    FloatArray,
    Moments,
    compute_lower_bound,
    compute_moments,
    compute_upper_bound,
)

type ValueRange = tuple[float, float]
Conclusion = Literal["better", "no_worse", "worse", "undecided"]

ALPHA = 0.05
PASS_RANGE: ValueRange = (0.0, 1.0)


class CaseMeans(NamedTuple):
    """One column's values by case, with the repeats averaged."""

    mean: FloatArray
    """The mean of the checked cells, or NaN if there are none."""
    lowest: FloatArray
    """The mean if each unchecked cell had the lowest value. `highest` is its counterpart."""
    highest: FloatArray
    variance: FloatArray
    """The sample variance of the checked cells, or NaN if there are fewer than two."""
    repeats: FloatArray
    """The number of cells."""

    def select_cases(self, selection: NDArray[Any]) -> CaseMeans:
        """Return the cases at `selection`, which is a boolean mask or an array of indexes."""
        return CaseMeans(*(array[..., selection] for array in self))


class Difference(NamedTuple):
    """The candidate's mean less the baseline's, and the bounds of its confidence interval."""

    difference: float
    low: float
    high: float


def average_repeats(
    case_indexes: NDArray[np.integer],
    values: FloatArray,
    case_count: int,
    value_range: ValueRange = PASS_RANGE,
) -> CaseMeans:
    """Average the cells' `values` by case. An unchecked cell is NaN, and an error is 0.

    A case without cells has `repeats` 0, and counts as unchecked unless the caller excludes it.
    """
    is_checked = ~np.isnan(values)
    repeats = np.bincount(case_indexes, minlength=case_count).astype(np.float64)
    checked_indexes, checked_values = case_indexes[is_checked], values[is_checked]
    counts = np.bincount(checked_indexes, minlength=case_count)
    sums = np.bincount(checked_indexes, checked_values, case_count)
    mean = sums / np.where(counts > 0, counts, np.nan)
    squares = (checked_values - mean[checked_indexes]) ** 2
    variance = np.bincount(checked_indexes, squares, case_count) / np.where(
        counts > 1, counts - 1, np.nan
    )
    divisor = np.maximum(repeats, 1)
    lowest, highest = ((sums + (divisor - counts) * bound) / divisor for bound in value_range)
    return CaseMeans(mean, lowest, highest, variance, repeats)


def infer_range(*value_arrays: FloatArray) -> ValueRange:
    """Return the range of a numeric score that declares none, from both columns' cell values.

    It is the observed range. That of a constant score extends to 0, or is (0, 1) for zeros.
    """
    values = np.concatenate(value_arrays)
    values = values[np.isfinite(values)]
    if not values.any():
        return PASS_RANGE
    lowest, highest = float(values.min()), float(values.max())
    return (lowest, highest) if lowest < highest else (min(lowest, 0.0), max(highest, 0.0))


def adjust_alpha(column_count: int, tag_count: int = 1) -> float:
    """Return the two-sided error rate of each interval in a family that holds jointly at 95%.

    `column_count` excludes the baseline. The overall comparisons are one family, the gated tags a
    second, and the displayed tags a third. Each calls an unchanged set-up `worse` at most 2.5% of
    the time, so a gate on the first two has a false-alarm rate of at most 5%.
    """
    return ALPHA / (max(column_count, 1) * max(tag_count, 1))


def get_conclusion(low: float, high: float, margin: float = 0.0) -> Conclusion:
    """Return the first conclusion that the interval from `low` to `high` supports."""
    if low > 0:
        return "better"
    if low > -margin:
        return "no_worse"
    return "worse" if high < 0 else "undecided"


@dataclass(frozen=True)
class PairedSample:
    """Two columns' values on the same cases, in the same order. It has at least one case."""

    baseline: CaseMeans
    candidate: CaseMeans
    cluster_ids: NDArray[Any] | None = None
    """Equal for cases that are not independent, such as the turns of one conversation."""
    value_range: ValueRange = PASS_RANGE

    def __post_init__(self) -> None:
        shapes = {self.baseline.mean.shape, self.candidate.mean.shape}
        if len(shapes) > 1 or not self.case_count:
            raise ValueError(f"baseline and candidate need one non-empty shape, not {shapes}.")
        if self.cluster_ids is not None and len(self.cluster_ids) != self.case_count:
            raise ValueError(f"cluster_ids needs {self.case_count} items, one for each case.")
        if not (isfinite(self.range_width) and self.range_width > 0):
            raise ValueError(f"value_range must be finite and increasing, not {self.value_range}.")

    @property
    def case_count(self) -> int:
        return int(self.baseline.mean.shape[-1])

    @property
    def range_width(self) -> float:
        return self.value_range[1] - self.value_range[0]

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.case_count, self.cluster_ids)

    @cached_property
    def pessimistic_moments(self) -> Moments:
        """The differences' moments, in range widths, if unchecked cells favour the baseline."""
        differences = self.candidate.lowest - self.baseline.highest
        return compute_moments(differences / self.range_width, self.clusters)

    @cached_property
    def optimistic_moments(self) -> Moments:
        """The differences' moments, in range widths, if unchecked cells favour the candidate."""
        differences = self.candidate.highest - self.baseline.lowest
        return compute_moments(differences / self.range_width, self.clusters)

    @cached_property
    def checked_difference(self) -> float:
        """The mean difference of the cases that are checked in both columns, or 0 if none is."""
        differences = self.candidate.mean - self.baseline.mean
        differences = differences[~np.isnan(differences)]
        return float(differences.mean()) if len(differences) else 0.0

    def select_cases(self, selection: NDArray[Any]) -> PairedSample:
        """Return the cases at `selection`, which is a boolean mask or an array of indexes."""
        return PairedSample(
            self.baseline.select_cases(selection),
            self.candidate.select_cases(selection),
            None if self.cluster_ids is None else self.cluster_ids[selection],
            self.value_range,
        )


def estimate_difference(sample: PairedSample, alpha: float = ALPHA) -> Difference:
    """Return the paired difference and its confidence interval at level 1 - `alpha`.

    The difference is over the cases that are checked in both columns, or 0 if there are none.
    The interval holds whichever values the unchecked cells have.
    """
    low, high = map(float, compute_bounds(sample, alpha))
    return Difference(min(max(sample.checked_difference, low), high), low, high)


def compute_bounds(sample: PairedSample, alpha: float = ALPHA) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper confidence bounds of the paired difference."""
    return (
        compute_lower_bound(sample.pessimistic_moments, alpha) * sample.range_width,
        compute_upper_bound(sample.optimistic_moments, alpha) * sample.range_width,
    )
