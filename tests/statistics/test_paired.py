from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from abreast.statistics import power
from abreast.statistics.paired import (
    PairedSample,
    adjust_alpha,
    average_repeats,
    compute_bounds,
    estimate_difference,
    get_conclusion,
    infer_range,
)
from abreast.statistics.pass_rates import ClusterTally, compute_pass_rate
from abreast.statistics.student_t import compute_critical_value
from benchmarks.simulations.intervals import compute_normal_width, is_worse
from benchmarks.simulations.populations import Population, draw_cluster_ids


def build_sample(baseline, candidate, cluster_ids=None, value_range=(0.0, 1.0)):
    """Build a sample from each side's cells, by case or as (cases, repeats)."""

    def average_side(values):
        values = np.array(values, float).reshape(len(values), -1)
        case_indexes = np.repeat(np.arange(len(values)), values.shape[1])
        return average_repeats(case_indexes, values.ravel(), len(values), value_range)

    return PairedSample(average_side(baseline), average_side(candidate), cluster_ids, value_range)


def build_counts_sample(case_count, broken_count, fixed_count):
    indexes = np.arange(case_count)
    return build_sample(indexes < case_count - fixed_count, indexes >= broken_count)


def build_population(drop=0.0):
    probabilities = np.random.default_rng(0).beta(0.6, 0.3, 5000)
    return Population("beta", probabilities, probabilities * (1 - drop / probabilities.mean()))


@pytest.mark.parametrize("degrees", [1, 1.3, 2, 4.5, 19, 99, 100, 1e5])
def test_critical_value_equals_scipys(degrees):
    for alpha in (0.05, 0.003, 1e-5):
        expected = stats.t.isf(alpha / 2, degrees)
        assert compute_critical_value(alpha, degrees) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("case_count", [20, 60, 1000])
def test_conclusion_is_bracketed_by_the_exact_sign_test(case_count):
    for broken_count in range(1, 15):
        for fixed_count in range(min(broken_count, 6)):
            interval = estimate_difference(
                build_counts_sample(case_count, broken_count, fixed_count)
            )
            p_value = 2 * stats.binom.cdf(fixed_count, broken_count + fixed_count, 0.5)
            assert p_value < 0.11 if interval.high < 0 else p_value > 0.01


def test_equal_columns_have_an_interval_like_clopper_and_pearsons():
    difference, low, high = estimate_difference(build_counts_sample(300, 0, 0))
    assert difference == 0
    assert high == -low == pytest.approx(1 - 0.025 ** (1 / 300), rel=0.05)
    assert estimate_difference(build_sample([1], [0])) == (-1, -1, 1)
    assert estimate_difference(build_sample([1, 1], [0, 0], np.zeros(2))) == (-1, -1, 1)


def test_interval_is_antisymmetric_and_ignores_copies_and_units():
    baseline, candidate = np.random.default_rng(1).random((2, 40)) < [[0.8], [0.6]]
    difference, low, high = expected = estimate_difference(build_sample(baseline, candidate))
    swapped = estimate_difference(build_sample(candidate, baseline))
    assert swapped == pytest.approx((-difference, -high, -low))
    copies = build_sample(np.tile(baseline, 3), np.tile(candidate, 3), np.tile(np.arange(40), 3))
    assert estimate_difference(copies) == pytest.approx(expected)
    scaled = build_sample(1 + 4 * baseline, 1 + 4 * candidate, value_range=(1.0, 5.0))
    assert estimate_difference(scaled) == pytest.approx(np.multiply(expected, 4))


def test_interval_contains_those_of_all_completions_of_unchecked_cells():
    rng = np.random.default_rng(2)
    cells = 1.0 * (rng.random((2, 60, 2)) < 0.7)
    is_unchecked = rng.random(cells.shape) < 0.1
    _, low, high = estimate_difference(build_sample(*np.where(is_unchecked, np.nan, cells)))
    for _ in range(20):
        completed = np.where(is_unchecked, rng.integers(2, size=cells.shape), cells)
        interval = estimate_difference(build_sample(*completed))
        assert low <= interval.low < interval.high <= high
    unchecked = build_sample([np.nan] * 30, [np.nan] * 30)
    assert estimate_difference(unchecked) == pytest.approx((0, -1, 1))
    assert power.compute_detectable_difference(unchecked) is None
    assert power.estimate_evidence_needed(unchecked) == (None, None, False)


def test_conclusions_alphas_ranges_and_invalid_samples():
    intervals = [(0.01, 0.1), (-0.02, -0.01), (-0.05, -0.01), (-0.03, 0.0)]
    conclusions = [get_conclusion(*interval, margin=0.03) for interval in intervals]
    assert conclusions == ["better", "no_worse", "worse", "undecided"]
    assert adjust_alpha(4, 5) == pytest.approx(0.0025)
    ranges = [infer_range(np.array(values)) for values in ([2.0, np.nan, 7], [5.0], [np.nan])]
    assert ranges == [(2, 7), (0, 5), (0, 1)]
    with pytest.raises(ValueError, match="one non-empty shape"):
        build_sample([1, 0], [1])
    with pytest.raises(ValueError, match="value_range"):
        replace(build_sample([1], [1]), value_range=(1.0, 1.0))


@pytest.mark.parametrize(("repeats", "kind"), [(1, "none"), (3, "none"), (1, "unequal")])
@pytest.mark.parametrize("case_count", [20, 200])
def test_interval_covers_and_is_near_the_normal_width(case_count, repeats, kind):
    rng, population = np.random.default_rng(3), build_population(0.05)
    cluster_ids = draw_cluster_ids(rng, case_count, kind)
    indexes = population.draw_indexes(rng, (2000, case_count), cluster_ids)
    sample = population.draw_sample(rng, indexes, repeats, cluster_ids)
    low, high = compute_bounds(sample)
    assert np.mean((low <= -0.05) & (high >= -0.05)) >= 0.94
    normal_width, differing_count = compute_normal_width(sample)
    if kind == "none":
        assert ((high - low) <= 1.1 * normal_width)[differing_count >= 30].all()


def test_noise_in_clusters_does_not_hide_rare_broken_ones():
    rng, cluster_ids = np.random.default_rng(7), np.arange(300) // 4
    population = Population("rare", np.full(50, 0.97), 0.97 * (np.arange(50) > 0))
    indexes = population.draw_indexes(rng, (1000, 300), cluster_ids)
    low, high = compute_bounds(population.draw_sample(rng, indexes, 3, cluster_ids))
    assert np.mean((low <= population.difference) & (population.difference <= high)) >= 0.94


def test_failure_rates_of_columns_share_the_baselines_noise():
    # Each of k + 1 equal columns is equally likely to be the lowest.
    assert power.combine_failure_rates([0.5] * 3) == pytest.approx(3 / 4, abs=0.005)
    for rate in (0, 0.2, 1):
        assert power.combine_failure_rates([rate]) == pytest.approx(rate, abs=0.002)


@pytest.mark.parametrize(("case_count", "repeats"), [(50, 1), (300, 1), (100, 3)])
def test_detectable_drop_is_caught(case_count, repeats):
    rng, unchanged, rates = np.random.default_rng(4), build_population(), []
    for indexes in unchanged.draw_indexes(rng, (20, case_count)):
        drop = power.compute_detectable_difference(unchanged.draw_sample(rng, indexes, repeats))
        reruns = build_population(drop).draw_sample(rng, np.tile(indexes, (50, 1)), repeats)
        rates.append(is_worse(reruns).mean())
    assert 0.75 <= np.mean(rates) <= 0.9


def test_detectable_drop_follows_the_design():
    predict_drop = power.predict_detectable_difference
    assert predict_drop(5) is None
    assert predict_drop(300, 3) < predict_drop(300) < predict_drop(300, alpha=0.01)
    assert predict_drop(100_000, margin=0.05) == pytest.approx(0.05, rel=0.1)
    assert power.compute_detectable_difference(build_sample([0] * 99, [0] * 99)) is None


def test_cases_needed_decide_and_repeats_need_noise():
    sample = build_counts_sample(200, 20, 12)
    needed = power.estimate_evidence_needed(sample)
    assert needed.is_repeats_lower_bound
    rng = np.random.default_rng(5)
    population = Population("observed", sample.baseline.mean, sample.candidate.mean)
    reruns = population.draw_sample(rng, population.draw_indexes(rng, (1000, needed.cases)))
    assert 0.75 <= is_worse(reruns).mean() <= 0.85
    noiseless = build_sample(
        *(np.c_[side, side] for side in (population.baseline, population.candidate))
    )
    assert power.estimate_evidence_needed(noiseless) == (needed.cases, None, False)
    assert power.estimate_evidence_needed(build_counts_sample(200, 40, 0)) == (None, None, False)


def test_no_worse_failure_rate_is_that_of_unchanged_runs():
    rng, population = np.random.default_rng(6), build_population()
    indexes = population.draw_indexes(rng, (1000, 300))
    low, _ = compute_bounds(population.draw_sample(rng, indexes))
    stated_rates = [
        power.compute_no_worse_failure_rate(population.draw_sample(rng, run), margin=0.05)
        for run in indexes[:30]
    ]
    assert np.mean(stated_rates) == pytest.approx(np.mean(low <= -0.05), abs=0.05)


def test_pass_rate_weighs_cases_and_counts_clusters():
    pass_rate = compute_pass_rate([ClusterTally(9, 0, 30, 9), ClusterTally(1, 2, 30, 2, 0.25)])
    assert (pass_rate.cases, pass_rate.rate) == (330, pytest.approx(9.5 / 11))
    all_passed = compute_pass_rate([ClusterTally(10, 0, 50, 10)])
    assert all_passed.low == pytest.approx(compute_pass_rate([(1, 0, 50)]).low, abs=0.01)
