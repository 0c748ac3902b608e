"""Corrects the pass rates and differences that depend on a judge, with people's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from abreast.experiments.comparison.runs import Code, Indexes, Mask, Run, get_pass_values
from abreast.statistics.prediction_powered import CorrectedMean, JudgedSample


def list_labelled_checks(run: Run, check_indexes: Sequence[int]) -> list[int]:
    """Return those of `check_indexes` whose judge has a random label."""
    return [
        index
        for index in check_indexes
        if index in run.labels and not np.isnan(run.labels[index].random_means).all()
    ]


def build_judged_sample(
    run: Run, column: int, check_indexes: Sequence[int], corrected_indexes: Sequence[int]
) -> JudgedSample:
    """Return the cells of `column`, in row order, with their outcomes under `check_indexes`.

    A cell is judged if it would pass but for the judges of `corrected_indexes`, and it is labelled
    if each of those has a label. Any other cell has a value that no label changes.
    """
    codes = run.combine_checks(column, [*check_indexes])
    other_codes = np.zeros_like(codes)
    has_judge, labels = np.zeros(codes.shape, np.bool_), np.ones(codes.shape)
    for index in check_indexes:
        check_codes = run.check_codes[index][column]
        is_judged = (check_codes == Code.PASSED) | (check_codes == Code.FAILED)
        is_judged &= index in corrected_indexes
        means = np.full(codes.shape, np.nan)
        if check_labels := run.labels.get(index):
            is_judged &= check_labels.uses_judge[column]
            means = check_labels.random_means[column]
        labels *= np.where(is_judged, means, 1)
        has_judge |= is_judged
        other_codes = np.maximum(other_codes, np.where(is_judged, 0, check_codes))
    has_judge &= codes < Code.ERROR
    # A failure by the judge may be wrong, so it does not decide a cell with an unchecked check.
    is_unknown = has_judge & (other_codes == Code.UNCHECKED)
    return JudgedSample(
        np.where(is_unknown, np.nan, get_pass_values(codes)).ravel(),
        (has_judge & (other_codes <= Code.PASSED)).ravel(),
        labels.ravel(),
        np.repeat(run.cluster_ids, codes.shape[1]),
    )


def sample_column(run: Run, column: int) -> JudgedSample | None:
    """Return the cells of `column` under all checks, or None if no judge has a random label."""
    indexes = range(len(run.header.design.checks))
    corrected_indexes = list_labelled_checks(run, indexes)
    return (
        build_judged_sample(run, column, indexes, corrected_indexes) if corrected_indexes else None
    )


def select_cases(sample: JudgedSample, case_count: int, cases: Indexes | Mask) -> JudgedSample:
    """Return all repeats of `cases`, from a `sample` that has `case_count` cases in row order."""
    return sample.select_items(np.arange(len(sample.values)).reshape(case_count, -1)[cases].ravel())


@dataclass(frozen=True)
class PairedCorrection:
    """The cells of a pairing's two sides."""

    candidate: JudgedSample
    baseline: JudgedSample
    case_count: int

    def build_difference(self, selection: Indexes | Mask | None = None) -> CorrectedMean | None:
        """Return the difference on the cases at `selection`, or None if a side lacks labels."""
        samples = [self.candidate, self.baseline]
        if selection is not None:
            samples = [select_cases(sample, self.case_count, selection) for sample in samples]
        if not all(sample.is_correctable for sample in samples):
            return None
        mean = CorrectedMean(*samples)
        return mean if mean.label_count else None


def _measure_error(mean: CorrectedMean, alpha: float) -> tuple[float, NormalDist]:
    """Return the half-width of the interval, and the normal error that gives that width."""
    half_width = mean.forecast_width(mean.label_count, alpha) / 2
    return half_width, NormalDist(0, half_width / -NormalDist().inv_cdf(alpha / 2))


def estimate_detectable_difference(
    mean: CorrectedMean, alpha: float, margin: float
) -> float | None:
    """Return the drop that would be `worse` 80% of the time, if the interval kept its width."""
    half_width, error = _measure_error(mean, alpha)
    drop = max(half_width, margin - half_width) + error.inv_cdf(0.8)
    return drop if drop <= 1 else None


def estimate_no_worse_failure_rate(mean: CorrectedMean, alpha: float, margin: float) -> float:
    """Return how often an unchanged set-up would fall short of `no_worse` at this width."""
    half_width, error = _measure_error(mean, alpha)
    return error.cdf(half_width - margin)
