"""Summarises each side of a pairing, and the change in cost and latency between them."""

from collections import Counter

import numpy as np

from abreast.experiments.comparison import wording
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.models import Baseline, BaselineNoise, SideSummary
from abreast.experiments.comparison.pairing import Pairing, Side
from abreast.experiments.comparison.runs import Code, Indexes
from abreast.statistics import paired
from abreast.statistics.mean_bounds import FloatArray
from abreast.statistics.models import PassRate
from abreast.statistics.pass_rates import ClusterTally, compute_pass_rate


def compute_mean(values: FloatArray) -> float | None:
    """Return the mean of the `values` that are not NaN, or None if there are none."""
    known_values = values[~np.isnan(values)]
    return float(known_values.mean()) if len(known_values) else None


def get_cost_direction(pairing: Pairing, alpha: float) -> int | None:
    """Return -1 if the column is shown to cost less, 1 if more, else 0, or None if unknown."""
    candidate, baseline = pairing.candidate.costs, pairing.baseline.costs
    if candidate is None or baseline is None:
        return None
    is_known = ~np.isnan(candidate - baseline)
    if not is_known.any():
        return None
    value_range = paired.infer_range(candidate, baseline)
    sample = pairing.build_sample(baseline[:, None], candidate[:, None], value_range)
    _, low, high = paired.estimate_difference(sample.select_cases(is_known), alpha)
    return (low > 0) - (high < 0)


def _select_known(values: FloatArray, others: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the rows of both arrays for the cases that have a value in each, without NaN."""
    is_known = ~(np.isnan(values).all(axis=1) | np.isnan(others).all(axis=1))
    values, others = values[is_known], others[is_known]
    return (values[~np.isnan(values)], others[~np.isnan(others)]) if is_known.any() else None


def compute_cost_change(pairing: Pairing) -> float | None:
    costs, others = pairing.candidate.costs, pairing.baseline.costs
    if costs is None or others is None:
        return None
    known = _select_known(costs[:, None], others[:, None])
    return None if known is None else _compute_change(known[0].sum(), known[1].sum())


def compute_latency_change(pairing: Pairing) -> float | None:
    sides = pairing.candidate, pairing.baseline
    known = _select_known(*(side.select_values(side.run.durations) for side in sides))
    return None if known is None else _compute_change(*map(np.median, known))


def _compute_change(value: float, baseline_value: float) -> float | None:
    if baseline_value > 0:
        return float(value / baseline_value - 1)
    return None if value else 0.0


def _count_results(side: Side) -> tuple[Indexes, Indexes]:
    """Return each case's number of cells that passed, and that failed or ended in an error."""
    return (side.codes == Code.PASSED).sum(axis=1), (side.codes >= Code.FAILED).sum(axis=1)


def _estimate_pass_rate(pairing: Pairing, side: Side) -> PassRate | None:
    """Return the pass rate of `side` by the same method as the experiment's summary."""
    passed, failed = _count_results(side)
    is_checked = passed + failed > 0
    if not is_checked.any():
        return None
    passed, failed = passed[is_checked], failed[is_checked]
    if pairing.sample.clusters.count == pairing.case_count or pairing.cluster_ids is None:
        base = side.codes.shape[1] + 1
        counts = enumerate(np.bincount(passed * base + failed).tolist())
        return compute_pass_rate([(key // base, key % base, count) for key, count in counts])
    _, clusters, sizes = np.unique(
        pairing.cluster_ids[is_checked], return_inverse=True, return_counts=True
    )
    passes, failures, rate_sums = (
        np.bincount(clusters, values).tolist()
        for values in (passed, failed, passed / (passed + failed))
    )
    tallies = Counter(zip(passes, failures, sizes.tolist(), rate_sums, strict=True))
    return compute_pass_rate(
        [
            ClusterTally(int(pass_count), int(failure_count), count, size, rate_sum / size)
            for (pass_count, failure_count, size, rate_sum), count in tallies.items()
        ]
    )


def summarize_side(pairing: Pairing, side: Side) -> SideSummary:
    estimate = _estimate_pass_rate(pairing, side)
    rate, low, high = (estimate.rate, estimate.low, estimate.high) if estimate else (None,) * 3
    if mean := pairing.correct_difference():
        rate, low, high = mean.estimate_sides()[side is pairing.baseline]
    durations = side.select_values(side.run.durations)
    durations = durations[~np.isnan(durations)]
    return SideSummary(
        rate=rate,
        low=low,
        high=high,
        cells=side.codes.size,
        errors=int(np.count_nonzero(side.codes == Code.ERROR)),
        unchecked=int(np.count_nonzero(side.codes == Code.UNCHECKED)),
        cost_usd=None if side.costs is None else compute_mean(side.costs),
        median_duration_ms=float(np.median(durations)) if len(durations) else None,
    )


def describe_baseline(context: ComparisonContext, side: Side) -> Baseline:
    header = side.run.header
    name = header.names[side.column]
    if header.source == "file":
        name += f" in {header.title}"
    elif context.is_across_runs:
        is_parent = header.id == context.experiment.parent_id
        same_title = "the original run" if is_parent else "the baseline run"
        name += f" in {same_title if header.title == context.experiment.title else header.title}"
    return Baseline(
        source=header.source if context.is_across_runs else "column",
        id=header.id,
        title=header.title,
        column=side.column,
        name=name,
        noise=_measure_noise(side, name),
    )


def _measure_noise(side: Side, name: str) -> BaselineNoise | None:
    passed, failed = _count_results(side)
    is_repeated = passed + failed > 1
    if not is_repeated.any() or side.run.header.design.columns[side.column].kind == "logged":
        return None
    passed, failed = passed[is_repeated], failed[is_repeated]
    rate = float((2 * passed * failed / ((passed + failed) * (passed + failed - 1))).mean())
    text = f"Two runs of {name} disagree on {wording.format_percent(rate)} of the cases."
    return BaselineNoise(
        cases=len(passed),
        unstable_cases=int(np.count_nonzero(passed * failed)),
        disagreement_rate=rate,
        text=text if rate else f"{name} had the same outcome in every repeat of each case.",
    )
