"""Simulates races of eight columns with the race's own code, and prints Markdown tables.

    python benchmarks/races.py [DIRECTORY] [--races 200]

DIRECTORY has CSV files with a row for each case, its name first, and a column for each model. A
value is the share of the model's answers that passed. Without it, only synthetic data is used.
"""

import argparse
import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abreast.statistics import betting
from abreast.statistics.betting import Floats
from abreast.statistics.race import ALPHA, ClusterResults, Race, RaceRules

COLUMN_COUNT = 8
SEPARATE_BLOCK_SIZE = 8


class Trial(NamedTuple):
    passes: Floats
    """The number of passes, by column and cluster, in the race's order."""
    sizes: Floats
    true_rates: Floats


def run_race(trial: Trial, rules: RaceRules) -> tuple[Race, list[int]]:
    """Return the ended race, and the number of clusters that each column answered."""
    race, sizes = Race(rules, trial.sizes), np.broadcast_to(trial.sizes, trial.passes.shape)
    prices = np.arange(rules.column_count, 0, -1)[:, None]
    results = ClusterResults(trial.passes, trial.passes, sizes, sizes * prices)
    race.advance_race(results, np.full(rules.column_count, len(trial.sizes)))
    return race, [
        race.stops[column].cluster_count if column in race.stops else race.cluster_count
        for column in range(rules.column_count)
    ]


def measure_race(trial: Trial, rules: RaceRules) -> tuple[float, bool, bool]:
    """Return the share of requests, whether the race erred, and whether all intervals cover."""
    race, counts = run_race(trial, rules)
    rates, is_covered = trial.true_rates, True
    for column in range(1, rules.column_count):
        count = min(counts[0], counts[column])
        sums = (trial.passes[column] - trial.passes[0])[:count]
        low, high = betting.compute_anytime_bounds(
            sums, sums, trial.sizes[:count], trial.sizes.max(), 2 * rules.bound_alpha
        )
        is_covered &= low <= rates[column] - rates[0] <= high
    if rules.goal == "best":
        stop = race.stops.get(int(rates.argmax()))
        is_wrong = stop is not None and stop.reason == "beaten"
        is_wrong |= race.winner is not None and rates[race.winner] < rates.max() - rules.margin
    else:
        is_wrong = race.winner is not None and rates[race.winner] < rates[0] - rules.margin
    request_count = sum(trial.sizes[:count].sum() for count in counts)
    return request_count / (trial.sizes.sum() * rules.column_count), is_wrong, is_covered


def measure_separate_sequences(passes: Floats) -> float:
    """Return the share of requests if each column has its own confidence sequence.

    They have the same bets and guarantee. A column stops once its interval is below another's.
    """
    column_count, case_count = passes.shape
    counts = np.r_[SEPARATE_BLOCK_SIZE:case_count:SEPARATE_BLOCK_SIZE, case_count]
    rates = np.linspace(0.0025, 0.9975, 200)
    pass_returns = np.log1p(np.outer(1 / rates - 1, betting.BET_FRACTIONS))
    fail_returns = np.log1p(-betting.BET_FRACTIONS)

    def compute_lower_bounds(pass_counts: Floats, count: int) -> Floats:
        pass_counts = pass_counts[:, None, None]
        wealth = np.exp(
            np.minimum(pass_counts * pass_returns + (count - pass_counts) * fail_returns, 100)
        )
        return (rates * (wealth.mean(axis=-1) >= column_count / ALPHA)).max(axis=1)

    lows, highs = np.zeros(column_count), np.ones(column_count)
    running, request_count, previous_count = np.arange(column_count), 0, 0
    for count in counts:
        request_count += len(running) * (count - previous_count)
        pass_counts, previous_count = passes[running, :count].sum(axis=1), count
        lows[running] = np.maximum(lows[running], compute_lower_bounds(pass_counts, count))
        highs[running] = np.minimum(
            highs[running], 1 - compute_lower_bounds(count - pass_counts, count)
        )
        running = running[highs[running] >= lows[running].max()]
        if len(running) < 2:
            break
    return request_count / passes.size


def order_cases(seed: int, case_count: int) -> list[int]:
    """Order the cases by a hash of the seed and each case's key, as a run does."""
    return sorted(range(case_count), key=lambda key: hashlib.md5(f"{seed} {key}".encode()).digest())


def iter_file_trials(shares: Floats, protocol: str, race_count: int) -> Iterator[Trial]:
    generator = np.random.default_rng(0)
    for seed in range(race_count):
        rates = shares[generator.choice(len(shares), COLUMN_COUNT, replace=False)]
        noise = generator.random(rates.shape)
        if protocol != "noisy":
            rates = (rates >= 0.5).astype(float)
        passes = (noise < rates).astype(float)
        if protocol == "sorted":  # The file starts with the cases that most harm the best model.
            passes = passes[:, np.argsort(passes[rates.mean(axis=1).argmax()] - passes.mean(0))]
        case_count = passes.shape[1]
        yield Trial(passes[:, order_cases(seed, case_count)], np.ones(case_count), rates.mean(1))


def iter_synthetic_trials(
    rates: list[float], cluster_count: int, max_size: int, repeats: int, race_count: int
) -> Iterator[Trial]:
    """Yield trials in which each column passes or fails all of a cluster's cases alike."""
    generator, true_rates = np.random.default_rng(0), np.array(rates)
    for _ in range(race_count):
        sizes = generator.integers(1, max_size + 1, cluster_count)
        passes = generator.binomial(repeats, true_rates[:, None], (len(rates), cluster_count))
        yield Trial(passes * sizes.astype(float), sizes * float(repeats), true_rates)


def format_measures(trials: list[Trial], rules: RaceRules) -> str:
    measures = np.array([measure_race(trial, rules) for trial in trials])
    share, error_rate, coverage = measures.mean(axis=0)
    standard_error = measures[:, 0].std() / math.sqrt(len(trials))
    return f"{share:.1%} ± {standard_error:.1%} | {error_rate:.1%} | {coverage:.1%}"


def print_file_table(directory: Path, race_count: int) -> None:
    print("| File | Answers | Requests | Wrong | Intervals cover | Separate sequences |")
    print("|---|---|---|---|---|---|")
    for path in sorted(directory.glob("*.csv")):
        shares = np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:].T
        for protocol in ("fixed", "sorted", "noisy"):
            trials = list(iter_file_trials(shares, protocol, race_count))
            separate = np.mean([measure_separate_sequences(trial.passes) for trial in trials])
            measures = format_measures(trials, RaceRules(COLUMN_COUNT))
            print(f"| `{path.stem}` | {protocol} | {measures} | {separate:.1%} |", flush=True)


def print_synthetic_table(race_count: int) -> None:
    near_tie, spread = [0.6] * 7 + [0.601], [0.7, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.8]
    below_margin = [0.7] + [0.649] * 7
    best, with_margin = RaceRules(COLUMN_COUNT), RaceRules(COLUMN_COUNT, margin=0.05)
    cheapest = RaceRules(COLUMN_COUNT, goal="cheapest", margin=0.05)
    print("\n| Synthetic data | Requests | Wrong | Intervals cover |\n|---|---|---|---|")
    for name, rules, rates, *shape in [
        ("Eight nearly equal columns, 1,000 cases", best, near_tie, 1000, 1, 1),
        ("Two nearly equal columns, 1,000 cases", RaceRules(2), near_tie[-2:], 1000, 1, 1),
        ("Rates from 40 to 80%, 20 cases", best, spread, 20, 1, 1),
        ("The same, 1,000 cases", best, spread, 1000, 1, 1),
        ("The same, 300 cases with 3 repeats", best, spread, 300, 1, 3),
        ("The same, 300 clusters of 1 to 5 cases", best, spread, 300, 5, 1),
        ("`best`, 7 columns just past a margin of 5", with_margin, below_margin, 1000, 1, 1),
        ("`cheapest`, the same", cheapest, below_margin, 1000, 1, 1),
        ("`cheapest`, rates from 40 to 80%", cheapest, spread, 1000, 1, 1),
    ]:
        trials = list(iter_synthetic_trials(rates, *shape, race_count))
        print(f"| {name} | {format_measures(trials, rules)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--races", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.directory:
        print_file_table(arguments.directory, arguments.races)
    print_synthetic_table(arguments.races)
