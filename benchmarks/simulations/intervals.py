"""Simulates the coverage and width of intervals, and the gate's false alarms and power.

Each function yields (group, scenario, figure).
"""

from itertools import product

import numpy as np

from abreast.statistics.intervals import Z_SCORE_95
from abreast.statistics.paired import (
    PairedSample,
    adjust_alpha,
    compute_bounds,
    get_conclusion,
)
from abreast.statistics.pass_rates import ClusterTally, compute_pass_rate
from benchmarks.simulations.populations import (
    Population,
    build_outcome_populations,
    build_pass_populations,
    build_score_populations,
    draw_cluster_ids,
    draw_outcomes,
)

CASE_COUNTS = (20, 50, 100, 300, 1000)
DESIGNS = ((1, "none"), (3, "none"), (1, "equal"), (1, "unequal"), (3, "unequal"), (1, "dominant"))
DESIGNS += ((3, "equal"),)
"""Repeats and the kind of clusters."""
BATCH_SIZE = 250
MAX_WIDTH_RATIO = 1.1
get_conclusions = np.frompyfunc(get_conclusion, 3, 1)


def is_worse(sample, alpha=0.05, margin=0.0):
    return get_conclusions(*compute_bounds(sample, alpha), margin) == "worse"


def compute_normal_width(sample):
    """Return the width of the cluster-robust normal interval, and the number of differing cases."""
    clusters, differences = sample.clusters, sample.candidate.mean - sample.baseline.mean
    residuals = clusters.compute_contributions(differences - differences.mean(-1, keepdims=True))
    variance = np.square(residuals).sum(-1) * clusters.count / max(clusters.count - 1, 1)
    return 2 * Z_SCORE_95 * np.sqrt(variance), np.count_nonzero(differences, axis=-1)


def is_coverage_resolved(covered, run_count):
    """Return whether coverage is three standard errors from 94%, or has 2 * `run_count` runs."""
    if len(covered) < run_count // 10:
        return False
    standard_error = (0.94 * 0.06 / len(covered)) ** 0.5
    return abs(np.mean(covered) - 0.94) > 3 * standard_error or len(covered) >= 2 * run_count


def simulate_intervals(rng, tables, run_count):
    populations = [
        *(("outcome files", population) for population in build_outcome_populations(tables)),
        *(("synthetic passes", population) for population in build_pass_populations(rng)),
        *(("numeric scores", population) for population in build_score_populations(rng)),
    ]
    for (source, population), case_count, (repeats, kind) in product(
        populations, CASE_COUNTS, DESIGNS
    ):
        if population.is_numeric and repeats > 1:
            continue
        truth, results, covered = population.difference, [], []
        while not is_coverage_resolved(covered, run_count):
            cluster_ids = draw_cluster_ids(rng, case_count, kind)
            indexes = population.draw_indexes(rng, (BATCH_SIZE, case_count), cluster_ids)
            for runs in [indexes] if population.value_range else indexes[:, None]:
                sample = population.draw_sample(rng, runs, repeats, cluster_ids)
                low, high = compute_bounds(sample)
                covered += ((low <= truth) & (truth <= high)).tolist()
                moments = sample.optimistic_moments
                statistics = moments.mean * sample.range_width, moments.nonzero_count
                results.append((low, high, *compute_normal_width(sample), *statistics))
        low, high, normal_width, differing_count, means, effective_count = np.hstack(results)
        name = f"{population.name}; {case_count} cases, {repeats} repeats, clusters {kind}"
        group = "clusters" if kind != "none" else "repeats" if repeats > 1 else "one answer"
        yield f"coverage: {source}, {group}", name, np.mean(covered)
        ratios = (high - low) / np.maximum(normal_width, 1e-9)
        if (selection := (differing_count >= 30) & (normal_width > 1e-9)).sum() >= 100:
            yield f"width, median: {source}, {group}", name, np.median(ratios[selection])
            if kind == "none":
                yield f"width, widest run: {source}, {group}", name, ratios[selection].max()
            # This tests whether any interval of the target width, about the mean, would cover.
            if selection.mean() > 0.9:
                is_near = np.abs(means - truth) <= MAX_WIDTH_RATIO * normal_width / 2
                label = f"coverage of 1.1 normal widths, if 30 cases differ in 90% of runs: {group}"
                yield label, name, is_near.mean()
        if kind != "none" and (selection := effective_count >= 30).sum() >= 100:
            label = f"width, median, 30 effective clusters differ: {source}"
            yield label, name, np.median(ratios[selection])


def simulate_dominant_cluster(rng, tables, run_count):
    """Compare coin flips, but let the cluster with a fifth of the cases break as a whole."""
    case_count = 1000
    cluster_ids = draw_cluster_ids(rng, case_count, "dominant")
    is_dominant = cluster_ids == 0
    for break_rate in (0.1, 0.3, 0.5):
        is_intact = rng.random((run_count // 5, 1)) >= break_rate
        sides = (np.where(is_dominant, side, 0.5) for side in (is_intact | True, is_intact))
        sample = PairedSample(*(draw_outcomes(rng, side, 1) for side in sides), cluster_ids)
        truth, (low, high) = -break_rate * is_dominant.mean(), compute_bounds(sample)
        errors = np.abs(sample.optimistic_moments.mean - truth)
        is_near = errors <= MAX_WIDTH_RATIO * compute_normal_width(sample)[0] / 2
        name = f"it breaks in {break_rate:.0%} of runs"
        yield "dominant cluster: coverage", name, np.mean((low <= truth) & (truth <= high))
        yield "dominant cluster: coverage of 1.1 normal widths", name, is_near.mean()


def simulate_false_alarms(rng, tables, run_count):
    """Run identical columns. The gate fails if any overall or gated comparison is `worse`."""
    sources = {name: shares[len(shares) // 2] for name, shares in tables.items()}
    sources |= {"coin flips": np.full(1, 0.5), "ceiling": np.full(1, 0.97)}
    for (name, shares), case_count, (repeats, kind), (column_count, tag_count) in product(
        sources.items(), (20, 100, 1000), (DESIGNS[0], DESIGNS[4]), ((1, 0), (4, 0), (1, 5), (4, 5))
    ):
        if np.isin(shares, (0, 1)).all():
            continue
        failures = []
        for _ in range(run_count // BATCH_SIZE // 2):
            cluster_ids = draw_cluster_ids(rng, case_count, kind)
            probabilities = shares[
                Population(name, shares, shares).draw_indexes(
                    rng, (BATCH_SIZE, case_count), cluster_ids
                )
            ]
            baseline = draw_outcomes(rng, probabilities, repeats)
            has_failed = np.zeros(BATCH_SIZE, bool)
            for _ in range(column_count):
                candidate = draw_outcomes(rng, probabilities, repeats)
                sample = PairedSample(baseline, candidate, cluster_ids)
                has_failed |= is_worse(sample, adjust_alpha(column_count))
                for tag in range(tag_count):
                    cases = slice(
                        case_count * tag // tag_count, case_count * (tag + 1) // tag_count
                    )
                    has_failed |= is_worse(
                        sample.select_cases(cases), adjust_alpha(column_count, tag_count)
                    )
            failures.append(has_failed)
        yield (
            f"false alarms: {column_count} columns and the baseline, {tag_count} gated tags",
            f"{name}; {case_count} cases, {repeats} repeats, clusters {kind}",
            np.mean(failures),
        )


def simulate_power(rng, tables, run_count):
    """Scale each model's pass probabilities down by 5 points in all, at 300 cases."""
    for name, models in tables.items():
        rates = []
        for shares in models:
            population = Population(name, shares, shares * (1 - 0.05 / shares.mean()))
            indexes = population.draw_indexes(rng, (run_count // 10, 300))
            rates.append(is_worse(population.draw_sample(rng, indexes)).mean())
        yield f"power at 300 cases, all models: {name}", "mean", np.mean(rates)
        for shares, rate in zip(models, rates, strict=True):
            yield f"power at 300 cases, by model: {name}", f"pass rate {shares.mean():.0%}", rate


def simulate_pass_rates(rng, tables, run_count):
    """Check the interval of one column's pass rate on clustered cases."""
    sources = {name: shares[len(shares) // 2] for name, shares in tables.items()}
    sources["ceiling"] = 1.0 * (np.arange(100) >= 5)
    for (name, shares), case_count, kind in product(
        sources.items(), CASE_COUNTS, ("equal", "unequal", "dominant")
    ):
        covered = []
        while not is_coverage_resolved(covered, run_count):
            sizes = np.bincount(draw_cluster_ids(rng, case_count, kind))
            for pass_counts in rng.binomial(sizes, rng.choice(shares, (BATCH_SIZE, len(sizes)))):
                keys, counts = np.unique(sizes * 1000 + pass_counts, return_counts=True)
                tallies = [
                    ClusterTally(key % 1000, key // 1000 - key % 1000, count, key // 1000)
                    for key, count in zip(keys.tolist(), counts.tolist(), strict=True)
                ]
                pass_rate = compute_pass_rate(tallies)
                covered.append(pass_rate.low <= shares.mean() <= pass_rate.high)
        scenario = f"{name}; {case_count} cases, clusters {kind}"
        yield "coverage: one column's pass rate, clusters", scenario, np.mean(covered)
