"""Pairs the cases of a column with those of its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abreast.experiments.comparison import corrections, races
from abreast.experiments.comparison.runs import Code, Codes, Indexes, Mask, Run, get_pass_values
from abreast.statistics import paired
from abreast.statistics.mean_bounds import FloatArray
from abreast.statistics.paired import PASS_RANGE, CaseMeans, PairedSample, ValueRange
from abreast.statistics.prediction_powered import CorrectedMean


def average_cells(values: FloatArray, value_range: ValueRange = PASS_RANGE) -> CaseMeans:
    """Average `values`, whose axes are the case and the repeat. An unchecked cell is NaN."""
    case_count, repeats = values.shape
    case_indexes = np.repeat(np.arange(case_count), repeats)
    return paired.average_repeats(case_indexes, values.ravel(), case_count, value_range)


@dataclass(frozen=True)
class RunMatch:
    """The cases and checks that an experiment shares with the run of its baselines."""

    run: Run
    other: Run
    """It is `run` if the baseline is a column of the same experiment."""
    cases: Indexes
    """The shared cases in `run`, ascending. `other_cases` are the same cases in `other`."""
    other_cases: Indexes
    checks: Mapping[int, int]
    """The index in `other` of each shared check."""
    is_comparable: Mask
    """Whether each shared case has the same expected values and checks on both sides."""

    @classmethod
    def match_cases(cls, run: Run, other: Run, checks: Mapping[int, int]) -> RunMatch:
        cases = other_cases = np.arange(len(run.case_keys))
        if other is not run:
            _, cases, other_cases = np.intersect1d(
                run.match_keys, other.match_keys, assume_unique=True, return_indices=True
            )
            order = np.argsort(cases)
            cases, other_cases = cases[order], other_cases[order]
        return cls(run, other, cases, other_cases, checks, np.ones(len(cases), np.bool_))

    @cached_property
    def added_cases(self) -> Indexes:
        return np.delete(np.arange(len(self.run.case_keys)), self.cases)

    @cached_property
    def removed_cases(self) -> Indexes:
        return np.delete(np.arange(len(self.other.case_keys)), self.other_cases)

    @property
    def incomparable_count(self) -> int:
        return int(np.count_nonzero(~self.is_comparable))


@dataclass(frozen=True)
class Side:
    """A column on some cases. The axes of its arrays are the case and the repeat."""

    run: Run
    column: int
    cases: Indexes
    codes: Codes
    """The outcomes under the shared checks."""

    @cached_property
    def means(self) -> CaseMeans:
        return average_cells(get_pass_values(self.codes))

    def select_values(self, cell_array: FloatArray) -> FloatArray:
        """Return this side's items of one of its run's cell arrays. That of an error is NaN."""
        values: FloatArray = cell_array[self.column, self.cases]
        return np.where(self.codes == Code.ERROR, np.nan, values)

    @cached_property
    def costs(self) -> FloatArray | None:
        """The mean cost of each case's cells without an error, or None if a price is unknown."""
        costs = self.select_values(self.run.costs)
        is_answered = self.codes != Code.ERROR
        if not is_answered.any() or np.isnan(costs[is_answered]).any():
            return None
        return average_cells(costs).mean


@dataclass(frozen=True)
class Pairing:
    """A column and its baseline, on the cases that both have ended and that a check applies to."""

    candidate: Side
    baseline: Side
    checkless_count: int
    """The number of ended cases that are left out because no check applies to them."""
    checks: Mapping[int, int]
    """The index in the baseline's run of each shared check."""

    @classmethod
    def pair_columns(cls, match: RunMatch, column: int, baseline_column: int) -> Pairing:
        run, other = match.run, match.other
        codes = run.combine_checks(column, [*match.checks])[match.cases]
        other_codes = other.combine_checks(baseline_column, [*match.checks.values()])
        other_codes = other_codes[match.other_cases]
        both_codes = np.hstack([codes, other_codes])
        is_ended = match.is_comparable & (both_codes != Code.PENDING).all(axis=1)
        is_paired = is_ended & (both_codes != Code.ANSWERED).all(axis=1)
        return cls(
            Side(run, column, match.cases[is_paired], codes[is_paired]),
            Side(other, baseline_column, match.other_cases[is_paired], other_codes[is_paired]),
            int(np.count_nonzero(is_ended & ~is_paired)),
            match.checks,
        )

    @property
    def case_count(self) -> int:
        return len(self.candidate.cases)

    @cached_property
    def sample(self) -> PairedSample:
        """The pass rates of the cases. It requires at least one case."""
        return PairedSample(self.baseline.means, self.candidate.means, self.cluster_ids)

    @cached_property
    def correction(self) -> corrections.PairedCorrection | None:
        """The cells with their labels, or None unless both runs have labels for a shared judge."""
        candidate, baseline, checks = self.candidate, self.baseline, self.checks
        other_indexes = corrections.list_labelled_checks(baseline.run, [*checks.values()])
        indexes = corrections.list_labelled_checks(candidate.run, [*checks])
        indexes = [index for index in indexes if checks[index] in other_indexes]
        if not (indexes and self.case_count):
            return None
        sample, baseline_sample = (
            corrections.select_cases(
                corrections.build_judged_sample(side.run, side.column, shared, corrected),
                len(side.run.case_keys),
                side.cases,
            )
            for side, shared, corrected in (
                (candidate, [*checks], indexes),
                (baseline, [*checks.values()], [checks[index] for index in indexes]),
            )
        )
        return corrections.PairedCorrection(sample, baseline_sample, self.case_count)

    def correct_difference(self, selection: Indexes | Mask | None = None) -> CorrectedMean | None:
        """Return the corrected difference on the cases at `selection`, if they have enough labels.

        No subset is corrected unless all cases are.
        """
        if not self.correction or not (mean := self.correction.build_difference()):
            return None
        return mean if selection is None else self.correction.build_difference(selection)

    @property
    def is_race(self) -> bool:
        return bool(self.candidate.run.race_cluster_size or self.baseline.run.race_cluster_size)

    @cached_property
    def gate_sample(self) -> PairedSample:
        """The sample on which a gate's reliability depends. A gated race may use all its cases."""
        run = self.candidate.run
        if not run.race_cluster_size or run is not self.baseline.run:
            return self.sample
        checked_share = self.case_count / (self.case_count + self.checkless_count)
        return races.extend_sample(self.sample, round(len(run.case_keys) * checked_share))

    @cached_property
    def differences(self) -> FloatArray:
        """Each case's difference in pass rate, or NaN if one side has no checked cell."""
        return self.candidate.means.mean - self.baseline.means.mean

    @cached_property
    def is_scored(self) -> Mask:
        """Whether all cells of each case passed or failed, on both sides."""
        codes = np.hstack([self.candidate.codes, self.baseline.codes])
        is_scored: Mask = ((codes == Code.PASSED) | (codes == Code.FAILED)).all(axis=1)
        return is_scored

    @cached_property
    def has_results(self) -> Mask:
        """Whether each case has a cell that passed or failed, on both sides."""
        candidate, baseline = (
            np.any((side.codes == Code.PASSED) | (side.codes == Code.FAILED), axis=1)
            for side in (self.candidate, self.baseline)
        )
        return np.asarray(candidate & baseline)

    @property
    def is_mostly_unscored(self) -> bool:
        """Whether, in most cases, one side has only errors and unchecked cells."""
        return 2 * int(np.count_nonzero(self.has_results)) < self.case_count

    @cached_property
    def cluster_ids(self) -> NDArray[np.uint64] | None:
        keys = self.candidate.run.cluster_keys
        return None if keys is None else keys[self.candidate.cases]

    @cached_property
    def _case_ranks(self) -> Indexes:
        ranks = np.full(len(self.candidate.run.case_keys), -1)
        ranks[self.candidate.cases] = np.arange(self.case_count)
        return ranks

    def find_cases(self, case_indexes: Indexes) -> Indexes:
        """Return the index in this pairing of each of the run's `case_indexes` that it has."""
        ranks = self._case_ranks[case_indexes]
        return ranks[ranks >= 0]

    def build_sample(
        self, baseline: FloatArray, candidate: FloatArray, value_range: ValueRange
    ) -> PairedSample:
        """Return the sample of another value than the pass rate, given by case and repeat."""
        return PairedSample(
            average_cells(baseline, value_range),
            average_cells(candidate, value_range),
            self.cluster_ids,
            value_range,
        )

    def estimate_difference(self, sample: PairedSample, alpha: float) -> paired.Difference:
        """Return the difference and its interval for `sample`, which is from this pairing."""
        if size := self.candidate.run.race_cluster_size or self.baseline.run.race_cluster_size:
            return races.estimate_anytime_difference(sample, alpha, size)
        return paired.estimate_difference(sample, alpha)
