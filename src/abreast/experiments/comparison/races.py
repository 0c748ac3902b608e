"""Adapts a comparison to a race, whose columns stop at points that depend on their results."""

from dataclasses import replace

import numpy as np

from abreast.experiments.comparison.runs import Code, Run, get_pass_values
from abreast.experiments.ordering import ExecutionOrder
from abreast.statistics import betting, paired
from abreast.statistics.paired import PairedSample


def restrict_to_race(run: Run, order: ExecutionOrder) -> Run:
    """Return `run` without the cells that ended after the race had stopped their column."""
    race, ranks = run.header.race, np.argsort(order.case_indexes)
    case_counts = [column.cases for column in race.columns] if race else [0]
    is_evaluated = (ranks < np.array(case_counts)[:, None])[..., None]
    outcomes = np.where(is_evaluated, run.outcomes, np.int8(Code.PENDING))
    return replace(run, outcomes=outcomes, race_cluster_size=max(order.cluster_sizes))


def estimate_anytime_difference(
    sample: PairedSample, alpha: float, max_cluster_size: int
) -> paired.Difference:
    """Like `paired.estimate_difference`, but valid wherever the sample was stopped."""
    baseline, candidate, clusters = sample.baseline, sample.candidate, sample.clusters
    width = sample.range_width
    low, high = betting.compute_anytime_bounds(
        clusters.compute_contributions((candidate.lowest - baseline.highest) / width),
        clusters.compute_contributions((candidate.highest - baseline.lowest) / width),
        clusters.weights,
        max(max_cluster_size / sample.case_count, clusters.weights.max()),
        alpha,
    )
    return paired.Difference(sample.checked_difference, low * width, high * width)


def extend_sample(sample: PairedSample, case_count: int) -> PairedSample:
    """Repeat the clusters of `sample` up to `case_count` cases, to forecast a run of that size."""
    copy_numbers, cases = np.divmod(np.arange(case_count), sample.case_count)
    cluster_ids = None
    if sample.cluster_ids is not None:
        _, cluster_indexes = np.unique(sample.cluster_ids, return_inverse=True)
        cluster_ids = cluster_indexes[cases] + copy_numbers * sample.case_count
    return replace(sample.select_cases(cases), cluster_ids=cluster_ids)


def rank_contenders(run: Run) -> list[int]:
    """Return the columns that are still in the race, by their pass rate on their common cases."""
    race = run.header.race
    columns = [
        index for index, item in enumerate(race.columns if race else []) if item.is_contender
    ]
    outcomes = run.outcomes[columns]
    is_common = (outcomes != Code.PENDING).all(axis=(0, 2))
    pass_counts = np.nansum(get_pass_values(outcomes[:, is_common]), axis=(1, 2))
    return [columns[index] for index in np.argsort(-pass_counts, kind="stable")]
