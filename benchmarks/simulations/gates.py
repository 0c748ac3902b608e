"""Simulates gates through the code that builds a comparison, and repeated looks at one run.

Each function yields (group, scenario, figure).
"""

import numpy as np

from abreast.statistics.paired import compute_bounds
from benchmarks.simulations.intervals import get_conclusions
from benchmarks.simulations.populations import Population
from tests.support.comparisons import build_run, compare_run

CASE_COUNT = 300
TAGS = {f"tag {index}": np.arange(index, CASE_COUNT, 3) for index in range(3)}
ON_REGRESSION = {"gate": {"fail_on_regression": True}}
WITH_TAGS = {"gate": {"fail_on_regression": True, "tags": list(TAGS)}}
NO_WORSE = {"gate": {"require_no_worse": True}, "margin": 0.05}


def draw_gates(rng, shares, run_count, settings, column_count=1, drop=0.0, error_rate=0.0):
    """Return the gates of runs whose candidates are `drop` below the baseline."""
    gates, scales = [], np.r_[1, [1 - drop / shares.mean()] * column_count]
    for _ in range(run_count):
        probabilities = scales[:, None] * rng.choice(shares, CASE_COUNT)
        symbols = np.where(rng.random(probabilities.shape) < probabilities, "+", "-")
        symbols[rng.random(symbols.shape) < error_rate] = "!"
        columns = {f"column{index}": "".join(row) for index, row in enumerate(symbols)}
        run = build_run(columns, tags=TAGS if settings is WITH_TAGS else {})
        gates.append(compare_run(run, **settings).gate)
    return gates


def simulate_gates(rng, tables, run_count):
    name, models = next(iter(tables.items()))
    shares = models[len(models) // 2]
    for label, settings, options in (
        ("unchanged", ON_REGRESSION, {}),
        ("unchanged, 3 gated tags, 10% errors", WITH_TAGS, {"error_rate": 0.1}),
        ("5 points lower", ON_REGRESSION, {"drop": 0.05}),
        ("no worse, unchanged, 4 columns", NO_WORSE | {"margin": 0.04}, {"column_count": 4}),
        ("no worse, lower by the margin", NO_WORSE, {"drop": 0.05}),
    ):
        gates = draw_gates(rng, shares, run_count // 10, settings, **options)
        scenario = f"{name}; {label}"
        yield "gate fails", scenario, np.mean([not gate.passed for gate in gates])
        if "drop" not in options:
            yield "stated false alarms", scenario, np.mean([g.false_alarm_rate for g in gates])


def simulate_looks(rng, tables, run_count):
    """Double an unchanged run's cases for as long as it is undecided."""
    name, models = next(iter(tables.items()))
    population = Population(name, *[models[len(models) // 2]] * 2)
    sample = population.draw_sample(rng, population.draw_indexes(rng, (run_count // 2, 1600)))
    conclusions = np.full(run_count // 2, "undecided", object)
    for look, case_count in enumerate((200, 400, 800, 1600), 1):
        latest = get_conclusions(*compute_bounds(sample.select_cases(slice(case_count))), 0)
        conclusions = np.where(conclusions == "undecided", latest, conclusions)
        yield "falsely worse", f"{name}; {look} looks", np.mean(conclusions == "worse")
