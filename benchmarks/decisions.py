"""Simulates comparisons with known truths, through the functions that the product calls.

python -m benchmarks.decisions OUTCOMES_DIRECTORY [--runs 10000] [--only NAME ...] [--verbose]
Each CSV file in the directory has a header, a first column of case IDs, and a column for each model
with its share of passing answers. The shares are used as pass probabilities.
For each group of scenarios, it prints the lowest and the highest figure.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from abreast.statistics import power
from abreast.statistics.paired import PairedSample, estimate_difference
from benchmarks.simulations import forecasts, gates, intervals
from benchmarks.simulations.populations import draw_cluster_ids, draw_outcomes, load_outcomes


def measure_speed(rng, tables, run_count):
    sides = [draw_outcomes(rng, np.full(100_000, 0.7), 2) for _ in range(2)]
    for kind in ("none", "unequal"):
        cluster_ids = draw_cluster_ids(rng, 100_000, kind)
        for function in (
            estimate_difference,
            power.compute_detectable_difference,
            power.estimate_evidence_needed,
        ):
            start = time.process_time()
            for _ in range(10):
                function(PairedSample(*sides, cluster_ids))
            duration_ms = (time.process_time() - start) * 100
            yield "CPU ms on 100,000 cases", f"{function.__name__}, clusters {kind}", duration_ms


SIMULATIONS = {
    "intervals": intervals.simulate_intervals,
    "dominant": intervals.simulate_dominant_cluster,
    "pass_rates": intervals.simulate_pass_rates,
    "false_alarms": intervals.simulate_false_alarms,
    "power": intervals.simulate_power,
    "drops": forecasts.simulate_detectable_drops,
    "score_drops": forecasts.simulate_detectable_score_drops,
    "no_worse": forecasts.simulate_no_worse_failures,
    "evidence": forecasts.simulate_evidence_needed,
    "repeats": forecasts.simulate_repeats_needed,
    "gates": gates.simulate_gates,
    "looks": gates.simulate_looks,
    "speed": measure_speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes_directory", type=Path)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=SIMULATIONS, default=SIMULATIONS)
    parser.add_argument("--verbose", action="store_true", help="print every scenario")
    arguments = parser.parse_args()
    if not (tables := load_outcomes(arguments.outcomes_directory)):
        parser.error(f"{arguments.outcomes_directory} has no CSV files.")
    for name in arguments.only:
        groups = defaultdict(list)
        rng = np.random.default_rng(arguments.seed)
        for group, scenario, figure in SIMULATIONS[name](rng, tables, arguments.runs):
            groups[group].append((figure, scenario))
        for group, results in sorted(groups.items()):
            results.sort()
            print(f"{group} ({len(results)} scenarios)")
            extremes = results[:1] + results[1:][-1:]
            for figure, scenario in results if arguments.verbose else extremes:
                print(f"  {figure:7.3f}  {scenario}", flush=True)


if __name__ == "__main__":
    main()
