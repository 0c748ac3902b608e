"""Simulates a biased judge and random labels, through the functions that the product calls.

python -m benchmarks.calibration [--runs 2000] [--only NAME ...] [--verbose]
All labels are simulated. `ppi` needs the package ppi-python, which Abreast does not install.
For each group of scenarios, it prints the lowest and the highest figure.
"""

import argparse
from collections import defaultdict
from itertools import product

import numpy as np

from abreast.statistics.intervals import estimate_rate
from abreast.statistics.prediction_powered import CorrectedMean, JudgedSample, estimate_bias

JUDGES = {
    "90% right": (0.9, 0.1),
    "lenient": (0.98, 0.6),
    "strict": (0.7, 0.02),
    "98% right": (0.98, 0.02),
    "uninformative": (0.8, 0.8),
}
"""The probabilities that a judge passes a right answer and a wrong one."""


def draw_cluster_ids(rng, case_count, kind):
    if kind == "none":
        return np.arange(case_count)
    sizes = np.full(case_count, 5) if kind == "equal" else rng.geometric(0.2, case_count)
    return np.repeat(np.arange(case_count), sizes)[:case_count]


def draw_uniform(rng, cluster_ids):
    """Return uniform values, of which 70% are the value of their cluster."""
    count = len(cluster_ids)
    return np.where(rng.random(count) < 0.7, rng.random(count)[cluster_ids], rng.random(count))


def draw_sample(rng, truths, judge, labelled, cluster_ids):
    values = 1.0 * (draw_uniform(rng, cluster_ids) < np.where(truths, *judge))
    labels = np.full(len(truths), np.nan)
    labels[labelled] = truths[labelled]
    return JudgedSample(values, np.ones(len(truths), bool), labels, cluster_ids)


def draw_column(rng, rate, judge, label_count, case_count=1000, clusters="none"):
    cluster_ids = draw_cluster_ids(rng, case_count, clusters)
    labelled = rng.choice(case_count, label_count, replace=False)
    return draw_sample(rng, draw_uniform(rng, cluster_ids) < rate, judge, labelled, cluster_ids)


def draw_difference(rng, rates, judges, label_count, clusters, is_paired, case_count=400):
    cluster_ids = draw_cluster_ids(rng, case_count, clusters)
    difficulties, samples = draw_uniform(rng, cluster_ids), []
    labelled = rng.choice(case_count, label_count, replace=False)
    for rate, judge in zip(rates, judges, strict=True):
        is_shared = rng.random(case_count) < 0.8
        truths = np.where(is_shared, difficulties, rng.random(case_count)) < rate
        if not is_paired:
            labelled = rng.choice(case_count, label_count, replace=False)
        samples.append(draw_sample(rng, truths, judge, labelled, cluster_ids))
    return CorrectedMean(*samples)


def measure_coverage(means, truth):
    estimates = [mean.compute_estimate() for mean in means]
    return np.mean([low <= truth <= high for _, low, high in estimates])


def simulate_rates(rng, run_count):
    for name, rate, label_count, clusters in product(
        JUDGES, (0.1, 0.5, 0.9), (10, 30, 100), ("none", "unequal")
    ):
        means = (
            CorrectedMean(draw_column(rng, rate, JUDGES[name], label_count, 400, clusters))
            for _ in range(run_count)
        )
        scenario = f"{name}, rate {rate}, clusters {clusters}"
        yield f"Coverage of a rate, {label_count} labels", scenario, measure_coverage(means, rate)


def simulate_differences(rng, run_count):
    for names, rates, label_count, (clusters, is_paired) in product(
        [("90% right",) * 2, ("lenient", "strict"), ("98% right", "uninformative")],
        [(0.05, 0.45), (0.8, 0.8)],
        (10, 30, 100),
        [("none", False), ("none", True), ("unequal", True)],
    ):
        judges = [JUDGES[name] for name in names]
        means = (
            draw_difference(rng, rates, judges, label_count, clusters, is_paired)
            for _ in range(run_count)
        )
        yield (
            f"Coverage of a difference, {label_count} labels in each column",
            f"{' and '.join(names)}, rates {rates}, clusters {clusters}, same rows {is_paired}",
            measure_coverage(means, rates[0] - rates[1]),
        )


def measure_width(mean):
    _, low, high = mean.compute_estimate()
    return high - low


def measure_label_ratio(rng, rate, label_count, run_count):
    """Return `label_count` over the labels that give the same mean width without a judge."""
    samples = (draw_column(rng, rate, JUDGES["90% right"], label_count) for _ in range(run_count))
    width = np.mean([measure_width(CorrectedMean(sample)) for sample in samples])
    for count in range(label_count, 1001):
        probabilities = np.ones(1)
        for _ in range(count):
            probabilities = np.convolve(probabilities, [1 - rate, rate])
        passes = np.flatnonzero(probabilities > 1e-6).tolist()
        bounds = [estimate_rate([(1, 0, k), (0, 1, count - k)])[1:] for k in passes]
        if probabilities[passes] @ np.diff(bounds).ravel() <= width:
            break
    return label_count / count


def simulate_savings(rng, run_count):
    for rate, label_count in product((0.5, 0.6, 0.7, 0.8, 0.9), (50, 100, 150, 200)):
        ratio = measure_label_ratio(rng, rate, label_count, run_count)
        yield f"Share of the labels needed, rate {rate}", f"{label_count} labels", ratio


def simulate_forecasts(rng, run_count):
    for name, label_count in product(JUDGES, (30, 100)):
        before, after = (
            [CorrectedMean(draw_column(rng, 0.7, JUDGES[name], count)) for _ in range(run_count)]
            for count in (label_count, 4 * label_count)
        )
        forecast = np.mean([mean.forecast_width(4 * label_count) for mean in before])
        ratio = forecast / np.mean([measure_width(mean) for mean in after])
        yield "Forecast over actual width at 4 times the labels", f"{name}, {label_count}", ratio


def simulate_length_bias(rng, run_count):
    """Right answers are longer, and the judge ignores the length."""
    for name, count in product(JUDGES, (20, 100)):
        alarm_count = 0
        for _ in range(run_count):
            sample = draw_column(rng, 0.5, JUDGES[name], count, count)
            ranks = np.argsort(np.argsort(sample.labels + rng.normal(size=count))) / count
            controls = np.column_stack([np.ones(count), sample.labels])
            bias = estimate_bias(sample.values, 2 * ranks, controls, sample.cluster_ids)
            alarm_count += not bias.low <= 0 <= bias.high
        yield "False alarms of a length bias", f"{name}, {count} labels", alarm_count / run_count


def compare_with_ppi(rng, run_count):
    from ppi_py import ppi_mean_ci

    for name, rate, label_count in product(JUDGES, (0.5, 0.8), (30, 100, 300)):
        results = []
        for _ in range(min(run_count, 200)):
            sample = draw_column(rng, rate, JUDGES[name], label_count)
            values, is_labelled = sample.values, sample.is_labelled
            bounds = ppi_mean_ci(
                sample.labels[is_labelled], values[is_labelled], values[~is_labelled], alpha=0.05
            )
            low, high = np.ravel(bounds)
            own = CorrectedMean(sample).compute_estimate()
            results.append([abs(own.value - (low + high) / 2), own.high - own.low, high - low])
        distance, width, other_width = np.mean(results, axis=0)
        scenario = f"{name}, rate {rate}"
        yield f"Points from ppi-python's estimate, {label_count} labels", scenario, 100 * distance
        yield f"Width over ppi-python's, {label_count} labels", scenario, width / other_width


SIMULATIONS = {
    "rates": simulate_rates,
    "differences": simulate_differences,
    "savings": simulate_savings,
    "forecasts": simulate_forecasts,
    "length": simulate_length_bias,
    "ppi": compare_with_ppi,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=SIMULATIONS, default=[*SIMULATIONS][:-1])
    parser.add_argument("--verbose", action="store_true", help="print every scenario")
    arguments = parser.parse_args()
    for name in arguments.only:
        groups = defaultdict(list)
        rng = np.random.default_rng(arguments.seed)
        for group, scenario, figure in SIMULATIONS[name](rng, arguments.runs):
            groups[group].append((figure, scenario))
        for group, results in groups.items():
            results.sort()
            print(f"{group} ({len(results)} scenarios)")
            for figure, scenario in results if arguments.verbose else (results[0], results[-1]):
                print(f"  {figure:7.3f}  {scenario}", flush=True)


if __name__ == "__main__":
    main()
