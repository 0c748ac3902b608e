"""Checks the figures of statistics/power.py against further simulated runs.

Each function yields (group, scenario, figure).
"""

from itertools import product

import numpy as np

from abreast.statistics import power
from abreast.statistics.paired import (
    CaseMeans,
    PairedSample,
    adjust_alpha,
    compute_bounds,
    estimate_difference,
    get_conclusion,
)
from benchmarks.simulations.intervals import get_conclusions, is_worse
from benchmarks.simulations.populations import (
    SCORES,
    Population,
    build_score_populations,
    draw_cluster_ids,
    draw_outcomes,
    wrap_scores,
)

RERUN_COUNT = 10
"""The number of further runs that test each stated figure."""
MIN_STATEMENTS = 20
MAX_CASES, MAX_REPEATS = 5000, 100


def list_sources(tables):
    sources = {name: shares[len(shares) // 2] for name, shares in tables.items()}
    sources |= {f"{name}, best": shares[-1] for name, shares in tables.items()}
    return sources | {"coin flips": np.full(1, 0.5), "ceiling": np.full(1, 0.97)}


def simulate_detectable_drops(rng, tables, run_count):
    """State the drop from an unchanged run, then apply it in further runs."""
    designs = [(1, "none", 1, 0), (3, "none", 1, 0), (1, "unequal", 1, 0), (1, "none", 4, 0)]
    for (name, shares), case_count, (repeats, kind, column_count, margin) in product(
        list_sources(tables).items(), (20, 50, 100, 300, 1000), [*designs, (1, "none", 1, 0.1)]
    ):
        population, alpha, rates = Population(name, shares, shares), adjust_alpha(column_count), []
        for _ in range(run_count // 100):
            cluster_ids = draw_cluster_ids(rng, case_count, kind)
            indexes = population.draw_indexes(rng, (case_count,), cluster_ids)
            sample = population.draw_sample(rng, indexes, repeats, cluster_ids)
            if drop := power.compute_detectable_difference(sample, alpha, margin):
                new_indexes = population.draw_indexes(rng, (RERUN_COUNT, case_count), cluster_ids)
                before = shares[np.stack([np.tile(indexes, (RERUN_COUNT, 1)), new_indexes])]
                pass_rates = np.array([shares[indexes].mean(), shares.mean()])[:, None, None]
                after = before * np.maximum(1 - drop / pass_rates, 0)
                sides = (draw_outcomes(rng, side, repeats) for side in (before, after))
                rates.append(is_worse(PairedSample(*sides, cluster_ids), alpha, margin).mean(1))
        # Where the drop is mostly null, the few runs that state one are not representative.
        if len(rates) >= run_count // 200:
            group = "clusters" if kind != "none" else "repeats" if repeats > 1 else "one answer"
            for cases, rate in zip(("the same", "new"), np.mean(rates, axis=0), strict=True):
                yield (
                    f"detectable drop caught on {cases} cases: pass rates, {group}",
                    f"{name}; {case_count} cases, {repeats} repeats, clusters {kind}, "
                    f"{column_count} columns, margin {margin}",
                    rate,
                )


def simulate_detectable_score_drops(rng, tables, run_count):
    """Lower the candidate's latent quality until its mean score falls by the stated drop."""
    shifts = np.linspace(0, 4, 81)
    latent = rng.normal(0, np.hypot(0.8, 0.4), 50_000)
    for population, case_count in product(
        build_score_populations(rng, shift=0), (20, 50, 100, 300, 1000)
    ):
        score, rates = SCORES[population.name][0], []
        drops = [score(latent).mean() - score(latent - shift).mean() for shift in shifts]
        for _ in range(run_count // 100):
            sample = population.draw_sample(rng, population.draw_indexes(rng, (case_count,)))
            if drop := power.compute_detectable_difference(sample):
                quality, noise, other_noise = rng.normal(size=(3, RERUN_COUNT, case_count))
                before = score(0.8 * quality + 0.4 * noise)
                after = score(0.8 * quality + 0.4 * other_noise - np.interp(drop, drops, shifts))
                rerun = PairedSample(*map(wrap_scores, (before, after)), None, sample.value_range)
                rates.append(is_worse(rerun).mean())
        name = f"{population.name}; {case_count} cases"
        yield "detectable drop caught: numeric scores", name, np.mean(rates)


def simulate_no_worse_failures(rng, tables, run_count):
    for (name, shares), case_count, margin in product(
        list_sources(tables).items(), (50, 300, 1000), (0.03, 0.1)
    ):
        population = Population(name, shares, shares)
        indexes = population.draw_indexes(rng, (run_count // 5, case_count))
        low, _ = compute_bounds(population.draw_sample(rng, indexes))
        stated_rates = [
            power.compute_no_worse_failure_rate(population.draw_sample(rng, run), margin=margin)
            for run in indexes[: run_count // 50]
        ]
        yield (
            "--require-no-worse: stated less actual failure rate",
            f"{name}; {case_count} cases, margin {margin}",
            np.mean(stated_rates) - np.mean(low <= -margin),
        )


def compute_decision_rate(sample, margin):
    return np.mean(get_conclusions(*compute_bounds(sample), margin) != "undecided")


def extend_sample(sample, extra):
    """Append each run of `extra` to the cases of `sample`."""

    def join_cases(first, second):
        tiled = (np.tile(array, (RERUN_COUNT, 1)) for array in first)
        return CaseMeans(*map(np.hstack, zip(tiled, second, strict=True)))

    return PairedSample(
        join_cases(sample.baseline, extra.baseline), join_cases(sample.candidate, extra.candidate)
    )


def add_repeats(sample, extra):
    """Pool the answers of each run of `extra` with those of `sample`."""

    def pool_answers(first, second):
        repeats = first.repeats + second.repeats
        return wrap_scores((first.mean * first.repeats + second.mean * second.repeats) / repeats)

    return PairedSample(
        pool_answers(sample.baseline, extra.baseline),
        pool_answers(sample.candidate, extra.candidate),
    )


def simulate_evidence_needed(rng, tables, run_count):
    """Run the stated size after an undecided run of two random models.

    A run is "typical" if its difference is within a quarter of a standard error of the true one,
    which is the condition of the statement.
    """
    for (name, models), case_count, margin in product(tables.items(), (50, 300), (0, 0.05)):
        rates = {}
        for _ in range(run_count // 8):
            population = Population(name, *models[rng.choice(len(models), 2, replace=False)])
            indexes = population.draw_indexes(rng, (case_count,))
            sample = population.draw_sample(rng, indexes, 2)
            difference, low, high = estimate_difference(sample)
            if get_conclusion(low, high, margin) != "undecided":
                continue
            needed = power.estimate_evidence_needed(sample, margin=margin)
            tolerance = sample.optimistic_moments.variance**0.5 / 4
            if needed.cases and needed.cases <= MAX_CASES:
                shape = (RERUN_COUNT, needed.cases)
                rerun = population.draw_sample(rng, population.draw_indexes(rng, shape), 2)
                extended = extend_sample(sample, rerun.select_cases(slice(case_count, None)))
                rates.setdefault("cases_needed decides: any run, extended", []).append(
                    compute_decision_rate(extended, margin)
                )
                if abs(difference - population.difference) < tolerance:
                    rates.setdefault("cases_needed decides: typical run, new cases", []).append(
                        compute_decision_rate(rerun, margin)
                    )
        for group, values in rates.items():
            if len(values) >= MIN_STATEMENTS:
                yield group, f"{name}; {case_count} cases, margin {margin}", np.mean(values)


def simulate_repeats_needed(rng, tables, run_count):
    """Add the stated repeats to undecided runs of a model and the same one, 4 points lower."""
    sources = {name: shares[len(shares) // 2] for name, shares in tables.items()}
    for name, shares in (sources | {"70% on each case": np.full(1, 0.7)}).items():
        population, rates = Population(name, shares, shares * (1 - 0.04 / shares.mean())), []
        for indexes in population.draw_indexes(rng, (run_count // 40, 100)):
            sample = population.draw_sample(rng, indexes, 2)
            repeats = power.estimate_evidence_needed(sample).repeats
            if repeats and repeats <= MAX_REPEATS:
                extra = population.draw_sample(rng, np.tile(indexes, (RERUN_COUNT, 1)), repeats - 2)
                rates.append(compute_decision_rate(add_repeats(sample, extra), 0))
        if len(rates) >= MIN_STATEMENTS:
            yield "repeats_needed decides", f"{name}; {len(rates)} runs", np.mean(rates)
