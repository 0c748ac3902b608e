"""Models of a regression: the moments that the differences would have after a given drop.

All quantities are in widths of the value range, and variances are those of the mean.
"""

from typing import NamedTuple

import numpy as np

from abreast.statistics.forecast import Forecast, forecast_intervals
from abreast.statistics.mean_bounds import ROUNDING_ERROR, FloatArray, Moments, compute_moments
from abreast.statistics.paired import CaseMeans, PairedSample


class LostPasses(NamedTuple):
    """A drop in a pass rate: each cell that would pass fails with one probability."""

    null: Moments
    """The differences' moments without a drop."""
    passes: Moments
    """The moments of the pass rate itself."""
    cell_weight: float
    """The weight of one cell in the pass rate."""
    size_shares: tuple[FloatArray, FloatArray] = (np.ones(1), np.ones(1))
    """The clusters' distinct sizes relative to their mean over cases, and the share of cases."""
    within_share: float = 0.0
    """The share of the variance of independent losses that is within clusters."""

    @property
    def max_drop(self) -> float:
        return float(self.passes.mean)

    def compute_added_variance(self, loss_rate: float) -> float:
        """Return the variance that is caused by losing a share `loss_rate` of the passes."""
        binomial_variance = loss_rate * (1 - loss_rate) * self.max_drop * self.cell_weight
        return binomial_variance + loss_rate**2 * float(self.passes.variance)

    def forecast_drop(self, drop: float, alpha: float, gaps: tuple[float, float]) -> Forecast:
        expected = self._apply_drop(drop)
        # The variance between the cases' losses is drawn anew on new cases, but not on the same
        # ones. Counting half of it keeps the power near its nominal value for both. The baseline's
        # noise, which is half of the null variance, is drawn anew in both.
        between_variance = max(float(self.passes.variance - self.null.variance / 2), 0)
        case_variance = (drop / self.max_drop) ** 2 * between_variance
        random_share = 1 - case_variance / 2 / max(float(expected.variance), ROUNDING_ERROR**2)
        return forecast_intervals(expected, alpha, gaps, random_share, self.cell_weight)

    def _apply_drop(self, drop: float) -> Moments:
        null, passes, loss_rate = self.null, self.passes, drop / self.max_drop
        cluster_count = max(float(passes.nonzero_count), float(null.nonzero_count), 1)
        passes_per_cluster = self.max_drop / self.cell_weight / cluster_count
        sizes, shares = self.size_shares
        unaffected_share = float(shares @ (1 - loss_rate) ** (passes_per_cluster * sizes))
        unaffected_count = (cluster_count - null.nonzero_count) * unaffected_share
        variances = np.array(
            [(1 - loss_rate) * null.variance, self.compute_added_variance(loss_rate)]
        )
        within_shares = null.within_share, (1 - loss_rate) * self.within_share
        return null._replace(
            mean=-drop,
            variance=variances.sum(),
            third_moment=-drop * (1 - loss_rate) * (1 - 2 * loss_rate) * self.cell_weight**2
            - loss_rate**3 * passes.third_moment,
            nonzero_count=cluster_count - unaffected_count,
            within_share=variances @ within_shares / max(variances.sum(), ROUNDING_ERROR**2),
        )


class ShiftedScores(NamedTuple):
    """A drop in a numeric score: all differences shift, in whole steps if the score is discrete."""

    null: Moments
    step: float
    """The smallest non-zero difference of a case."""
    case_count: int
    max_drop: float

    def forecast_drop(self, drop: float, alpha: float, gaps: tuple[float, float]) -> Forecast:
        # This run's standard deviation and the next one's each add t² / 2n to the variance.
        random_share = 1 + 4 / self.null.effective_count
        return forecast_intervals(self._apply_drop(drop), alpha, gaps, random_share)

    def _apply_drop(self, drop: float) -> Moments:
        step_rate, cluster_count = min(drop / self.step, 1), self.null.effective_count
        step_variance = self.step**2 * step_rate * (1 - step_rate) / self.case_count
        # A shift also cancels positive differences, so fewer of the present ones remain.
        unaffected_share = (1 - step_rate) ** (self.case_count / cluster_count)
        unaffected_count = unaffected_share * (
            cluster_count - self.null.nonzero_count * (1 - step_rate)
        )
        return self.null._replace(
            mean=-drop,
            variance=max(float(self.null.variance), step_variance),
            third_moment=-step_variance * self.step * (1 - 2 * step_rate) / self.case_count,
            nonzero_count=cluster_count - unaffected_count,
        )


def fit_drop_model(sample: PairedSample) -> LostPasses | ShiftedScores:
    """Return the model of a drop from `sample`'s baseline, with the disagreement that it shows."""
    baseline, clusters, width = sample.baseline, sample.clusters, sample.range_width
    observed = sample.optimistic_moments
    null = observed._replace(mean=0.0, third_moment=0.0)
    values = (baseline.lowest - sample.value_range[0]) / width
    if not all(_is_binary(side, sample) for side in (baseline, sample.candidate)):
        magnitudes = np.abs(sample.candidate.mean - baseline.mean) / width
        step = float(magnitudes.min(initial=1, where=magnitudes > ROUNDING_ERROR))
        return ShiftedScores(null, step, sample.case_count, float(values.mean()))
    cell_weight = float(np.mean(1 / np.maximum(sample.candidate.repeats, 1))) / sample.case_count
    weights, counts = np.unique(clusters.weights, return_counts=True)
    size_shares = weights * clusters.effective_count, weights * counts
    within_share = 1 - clusters.count / sample.case_count
    model = LostPasses(
        null, compute_moments(values, clusters), cell_weight, size_shares, within_share
    )
    # Remove the variance that the observed difference causes, where it exceeds its standard error.
    excess = abs(sample.checked_difference) / width - float(observed.variance) ** 0.5
    if not 0 < excess < model.max_drop:
        return model
    loss_rate = excess / model.max_drop
    variance = max(float(null.variance) - model.compute_added_variance(loss_rate), 0)
    variance = min(variance / (1 - loss_rate), float(null.variance))
    return model._replace(null=null._replace(variance=variance))


def _is_binary(side: CaseMeans, sample: PairedSample) -> bool:
    """Return whether each case's checked cells can all be at the ends of the value range."""
    shares = (side.mean - sample.value_range[0]) / sample.range_width
    # Only such cells reach the largest variance that their mean allows. NaN compares as false.
    variance = np.nan_to_num(side.variance) / sample.range_width**2
    return not (shares * (1 - shares) - variance > ROUNDING_ERROR).any()
