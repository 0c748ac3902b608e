"""Corrects a judge's mean with labels on a random sample, by prediction-powered inference.

All values are in [0, 1]. docs/calibration.md derives the method.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.mean_bounds import FloatArray
from abreast.statistics.paired import ALPHA
from abreast.statistics.student_t import compute_critical_value

MIN_LABELS = 10
"""The number of labels from which a sample is corrected, unless it has fewer judged items."""
_SLOPE_PRIOR_WEIGHT = 0.1
"""Defines the slope as 1 if the judge gave all labelled items the same value."""
_PSEUDO_WEIGHT_SCALE = 4.0
"""The number of disagreements at which the pseudo-observation has half of its weight."""
_TOLERANCE = 1e-12


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class _Fit(NamedTuple):
    values: FloatArray
    """The prediction for each judged item, and the known value of each other one."""
    residuals: FloatArray
    """Each item's contribution to the error of the correction. It is 0 without a label."""
    rise: float = 0
    """The largest increase of the mean that one more labelled cluster could cause."""
    fall: float = 0
    cluster_count: float = np.inf
    """The effective number of labelled clusters."""


@dataclass(frozen=True)
class JudgedSample:
    """One column's items. All arrays have one dimension and the same length."""

    values: FloatArray
    """The judge's value if `is_judged`, and otherwise the true value, or NaN if it is unknown."""
    is_judged: NDArray[np.bool_]
    labels: FloatArray
    """The mean label of each item in a simple random sample, and NaN for the others."""
    cluster_ids: NDArray[Any]
    """Equal for items that are not independent, within this sample and across paired samples."""

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        return self.is_judged & ~np.isnan(self.labels)

    @property
    def label_count(self) -> int:
        return int(np.count_nonzero(self.is_labelled))

    @property
    def judged_count(self) -> int:
        return int(np.count_nonzero(self.is_judged))

    @property
    def missing_label_count(self) -> int:
        """The number of further labels that a correction requires."""
        return max(min(MIN_LABELS, self.judged_count) - self.label_count, 0)

    @property
    def is_correctable(self) -> bool:
        return not self.missing_label_count and not np.isnan(self.values).all()

    def select_items(self, selection: NDArray[Any]) -> JudgedSample:
        arrays = self.values, self.is_judged, self.labels, self.cluster_ids
        return JudgedSample(*(array[selection] for array in arrays))

    @cached_property
    def slope(self) -> float:
        """The power-tuning parameter: 1 uses the judge fully, and 0 uses only the labels."""
        values, labels = self.values[self.is_labelled], self.labels[self.is_labelled]
        deviations, prior = values - values.mean(), _SLOPE_PRIOR_WEIGHT
        return float(np.clip((deviations @ labels + prior) / (deviations @ values + prior), 0, 1))

    @cached_property
    def fit(self) -> _Fit:
        """The regression of the labels on the judge's values. It requires `is_correctable`."""
        is_labelled, label_count = self.is_labelled, self.label_count
        if not label_count:
            return _Fit(self.values, np.zeros(len(self.values)))
        predictions = self.slope * self.values
        predictions += (self.labels - predictions)[is_labelled].mean()
        judged_share = self.judged_count / len(self.values)
        residuals = np.where(is_labelled, self.labels - predictions, 0) * judged_share / label_count
        _, sizes = np.unique(self.cluster_ids[is_labelled], return_counts=True)
        cluster_count = label_count**2 / float(sizes @ sizes)
        judged_predictions = np.clip(predictions[self.is_judged], 0, 1)
        return _Fit(
            np.where(self.is_judged, predictions, self.values),
            residuals,
            float(1 - judged_predictions.min()) * judged_share / cluster_count,
            float(judged_predictions.max()) * judged_share / cluster_count,
            cluster_count,
        )


@dataclass(frozen=True)
class CorrectedMean:
    """The corrected mean of `sample`, less that of `baseline` if it is given.

    Each sample has its own correction, and must be `is_correctable`.
    """

    sample: JudgedSample
    baseline: JudgedSample | None = None

    @cached_property
    def _terms(self) -> list[tuple[int, JudgedSample]]:
        return [(1, self.sample), *([(-1, self.baseline)] if self.baseline else [])]

    @property
    def label_count(self) -> int:
        return sum(sample.label_count for _, sample in self._terms)

    @property
    def judged_count(self) -> int:
        return sum(sample.judged_count for _, sample in self._terms)

    @cached_property
    def _cluster_indexes(self) -> NDArray[np.intp]:
        cluster_ids = np.concatenate([sample.cluster_ids for _, sample in self._terms])
        return np.unique(cluster_ids, return_inverse=True)[1]

    def _sum_clusters(self, contributions: list[FloatArray]) -> FloatArray:
        return np.bincount(self._cluster_indexes, np.concatenate(contributions)).astype(np.float64)

    def compute_estimate(self, alpha: float = ALPHA) -> Estimate:
        """Return the mean of the known items, and an interval that holds for any unknown values."""
        value = sum(sign * float(np.nanmean(sample.fit.values)) for sign, sample in self._terms)
        minimum = -1 if self.baseline else 0
        value = min(max(value, minimum), 1)
        low, high = -self._compute_bound(-1, alpha), self._compute_bound(1, alpha)
        return Estimate(value, max(min(low, value), minimum), min(max(high, value), 1))

    def estimate_sides(self) -> list[Estimate]:
        """Return the corrected mean of the known items of `sample`, and then that of `baseline`."""
        return [
            CorrectedMean(sample.select_items(~np.isnan(sample.values))).compute_estimate()
            for _, sample in self._terms
        ]

    def forecast_width(self, label_count: int, alpha: float = ALPHA) -> float:
        """Return the expected width of the interval with a total of `label_count` labels."""
        share = self.label_count / label_count
        return self._compute_bound(1, alpha, share) + self._compute_bound(-1, alpha, share)

    def _compute_bound(self, direction: int, alpha: float, label_share: float = 1) -> float:
        """Return the upper bound of `direction` times the mean.

        A `label_share` below 1 forecasts the bound as if the labels were that share of more.
        """
        mean, pseudo_residual, deviations, residuals = 0.0, 0.0, [], []
        sizes = np.bincount(self._cluster_indexes)
        item_count = cluster_count = float(sizes.sum() ** 2 / (sizes @ sizes))
        for term_sign, sample in self._terms:
            sign, fit = term_sign * direction, sample.fit
            values = sign * np.nan_to_num(fit.values, nan=float(sign > 0))
            mean += float(values.mean())
            deviations.append((values - values.mean()) / len(values))
            residuals.append(sign * fit.residuals)
            pseudo_residual = max(pseudo_residual, fit.rise if sign > 0 else fit.fall)
            cluster_count = min(cluster_count, fit.cluster_count)
        if cluster_count < 2:
            return 1.0
        # The forecast scales the residuals so that their variance is proportional to label_share.
        residual_sums = self._sum_clusters(residuals) * sqrt(label_share)
        deviation_sums = self._sum_clusters(deviations)
        influences = deviation_sums + residual_sums
        cluster_count = min(cluster_count / label_share, item_count)
        # A sample can miss a rare disagreement, so a pseudo-observation lies above the mean. Its
        # weight falls as the observed disagreements determine the variance.
        pseudo_residual = max(pseudo_residual * label_share, 0.5 / item_count)
        disagreement_count = float(residual_sums @ residual_sums) / pseudo_residual**2
        pseudo_weight = 1 / (1 + disagreement_count / _PSEUDO_WEIGHT_SCALE)
        variance = float(influences @ influences) * cluster_count / (cluster_count - 1)
        variance += pseudo_weight * pseudo_residual**2
        third_moment = float(((deviation_sums + residual_sums * sqrt(label_share)) ** 3).sum())
        third_moment += pseudo_weight * pseudo_residual**3
        t = compute_critical_value(alpha, round(cluster_count - 1, 1))
        skew_shift = t * t / 3 * third_moment / variance
        return mean + t * sqrt(variance) + max(skew_shift, -t * sqrt(variance) / 4)


def estimate_bias(
    outcomes: FloatArray, exposures: FloatArray, controls: FloatArray, cluster_ids: NDArray[Any]
) -> Estimate | None:
    """Return the least-squares effect of `exposures` on `outcomes`, within [-1, 1].

    `controls` has a row for each item, and a column for each variable that is held constant. The
    95% interval is cluster-robust. Returns None if the exposure does not vary apart from them.
    """
    _, clusters = np.unique(cluster_ids, return_inverse=True)
    degrees = len(np.bincount(clusters)) - controls.shape[1] - 1
    if degrees < 2:
        return None
    pairs = np.column_stack([exposures, outcomes])
    exposures, outcomes = (pairs - controls @ np.linalg.lstsq(controls, pairs)[0]).T
    if (square_sum := float(exposures @ exposures)) < _TOLERANCE:
        return None
    weights = exposures / square_sum
    effect = float(weights @ outcomes)
    leverages = np.minimum(np.bincount(clusters, weights * exposures), 0.99)
    influences = np.bincount(clusters, weights * (outcomes - effect * exposures)) / (1 - leverages)
    # One pseudo-residual of 1 gives a judge without any variation a nonzero width.
    variance = float(influences @ influences + np.square(weights).max())
    half_width = compute_critical_value(ALPHA, degrees) * sqrt(variance)
    return Estimate(*np.clip([effect, effect - half_width, effect + half_width], -1, 1).tolist())
