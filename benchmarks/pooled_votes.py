"""Measures the bias and the coverage of the pooled preference, by seeded simulation.

Usage: python benchmarks/pooled_votes.py
"""

from typing import NamedTuple

import numpy as np

from abreast.statistics.stratified import KNOWN_STRATUM, StratifiedSample, estimate_mean

RUN_COUNT = 2000
FIDELITY = 0.9
"""The probability that a vote repeats its conversation's consensus instead of being independent."""


class Scenario(NamedTuple):
    """Each triple is for the identical answers, the cases whose checks differ, and the rest."""

    name: str
    conversation_count: int
    turn_count: int
    shares: tuple[float, float, float]
    means: tuple[float, float, float]
    sampling_rates: tuple[float, float, float]


SCENARIOS = [
    Scenario("40 cases", 40, 1, (0, 0, 1), (0, 0, 0.2), (0, 0, 1)),
    Scenario("200 cases", 200, 1, (0, 0, 1), (0, 0, 0.2), (0, 0, 1)),
    Scenario("40 conversations of 4 cases", 40, 4, (0.2, 0.3, 0.5), (0, 0.2, 0.2), (0, 1, 0.5)),
    Scenario("300 cases, mostly differing", 300, 1, (0.4, 0.2, 0.4), (0, 0.7, -0.3), (0, 0.9, 0.2)),
    Scenario("2,000 cases, mostly differing", 2000, 1, (0.6, 0.1, 0.3), (0, 0.7, 0), (0, 1, 0.1)),
]


def simulate_run(rng: np.random.Generator, scenario: Scenario) -> list[tuple[float, float, float]]:
    """Return the pooled estimate, and the one that treats each of three votes as a case."""
    cluster_ids = np.repeat(np.arange(scenario.conversation_count), scenario.turn_count)
    case_count = len(cluster_ids)
    kinds = rng.choice(3, case_count, p=scenario.shares)
    consensus = rng.random(scenario.conversation_count)[cluster_ids]
    draws = np.where(rng.random((3, case_count)) < FIDELITY, consensus, rng.random((3, case_count)))
    votes = np.where(draws < (1 + np.array(scenario.means)[kinds]) / 2, 1.0, -1.0)
    votes[:, rng.random(case_count) >= np.array(scenario.sampling_rates)[kinds]] = np.nan
    strata = np.where(kinds, kinds, KNOWN_STRATUM)
    pooled = StratifiedSample(votes.mean(axis=0), strata, np.arange(case_count), cluster_ids)
    values = votes[~np.isnan(votes)]
    units = np.arange(len(values))
    return [estimate_mean(pooled), estimate_mean(StratifiedSample(values, units * 0, units, units))]


def main() -> None:
    print("| Scenario | Truth | Mean estimate | Coverage | Each vote as a case | Its coverage |")
    print("|---|---|---|---|---|---|")
    for scenario in SCENARIOS:
        rng, truth = np.random.default_rng(0), np.dot(scenario.shares, scenario.means)
        mean, low, high = np.transpose([simulate_run(rng, scenario) for _ in range(RUN_COUNT)])
        coverages = ((low <= truth) & (truth <= high)).mean(axis=1)
        cells = [f"{m:.3f} | {c:.1%}" for m, c in zip(mean.mean(axis=1), coverages, strict=True)]
        print(f"| {scenario.name} | {truth:.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
