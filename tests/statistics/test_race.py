import numpy as np
import pytest

from abreast.statistics.betting import compute_anytime_bounds
from abreast.statistics.race import ClusterResults, Race, RaceRules


def draw_results(seed, rates, case_count, prices=1.0):
    passes = np.random.default_rng(seed).random((len(rates), case_count)) < np.c_[rates]
    sizes = np.ones(passes.shape)
    return ClusterResults(passes * 1.0, passes * 1.0, sizes, sizes * np.reshape(prices, (-1, 1)))


def run_race(results, **rules):
    column_count, case_count = results.sizes.shape
    race = Race(RaceRules(column_count, **rules), np.ones(case_count))
    race.advance_race(results, np.full(column_count, case_count))
    return race


def compute_bounds(race, results, column):
    count = min(race.stops[0].cluster_count, race.stops[column].cluster_count)
    sums = (results.lowest[column] - results.lowest[0])[:count]
    return compute_anytime_bounds(sums, sums, np.ones(count), 1, 2 * race.rules.bound_alpha)


@pytest.mark.parametrize("goal", ["best", "cheapest"])
def test_decision_does_not_depend_on_when_results_arrive(goal):
    results = draw_results(0, [0.6, 0.3, 0.8, 0.35], 400, [4, 1, 3, 2])
    race, counts = Race(RaceRules(4, goal=goal), np.ones(400)), np.zeros(4, dtype=np.int64)
    generator = np.random.default_rng(1)
    while not race.is_ended:
        counts = np.minimum(counts + generator.integers(0, 9, 4), 400)
        is_ended = np.arange(400) < counts[:, None]
        race.advance_race(ClusterResults(*(values * is_ended for values in results)), counts)
    expected = run_race(results, goal=goal)
    assert (race.stops, race.winner) == (expected.stops, 2)


def test_one_of_equal_columns_is_rarely_beaten():
    races = [run_race(draw_results(seed, [0.5] * 4, 40)) for seed in range(40)]
    assert sum(1 in race.stops and race.winner != 1 for race in races) <= 2


def test_stops_agree_with_the_intervals():
    results = draw_results(0, [0.6, 0.3, 0.85, 0.62], 2000)
    assert compute_bounds(run_race(results), results, 2)[0] > 0
    gated = run_race(results, margin=0.1, is_gated=True)
    assert gated.winner == 2
    assert compute_bounds(gated, results, 1)[1] < -0.1 < compute_bounds(gated, results, 3)[0]


def test_margin_ends_a_tie_in_favor_of_the_baseline():
    results = draw_results(0, [0.7], 300)
    results = ClusterResults(*(np.repeat(values, 3, axis=0) for values in results))
    assert run_race(results).winner is None
    race = run_race(results, baseline=1, margin=0.1)
    assert (race.winner, race.stops[0].reason) == (1, "within_margin")


def test_unchecked_cells_and_unknown_prices_never_decide():
    results = draw_results(0, [0.9, 0.0], 100, [2, np.nan])
    results.highest[1] = 1
    assert not run_race(results).stops
    assert run_race(draw_results(0, [0.1, 0.9], 100, [2, np.nan]), goal="cheapest").winner == 0
