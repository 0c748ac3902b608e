"""Checks the pooled estimates by seeded simulation, against known true values."""

from dataclasses import replace

import numpy as np
import pytest

from abreast.statistics import paired
from abreast.statistics.stratified import (
    KNOWN_STRATUM,
    StratifiedSample,
    estimate_kappa,
    estimate_mean,
)

RUN_COUNT = 300


def create_sample(values: np.ndarray, strata: np.ndarray | None = None) -> StratifiedSample:
    units = np.arange(len(values))
    return StratifiedSample(values, units * 0 if strata is None else strata, units, units)


def simulate_votes(
    rng: np.random.Generator, means: np.ndarray, voter_count: int, fidelity: float = 0.9
) -> np.ndarray:
    """Return votes of ±1 with `means`. Each repeats its case's consensus with `fidelity`."""
    draws = np.where(rng.random((voter_count + 1, len(means))) < (1 + means) / 2, 1.0, -1.0)
    return np.where(rng.random(draws[1:].shape) < fidelity, draws[0], draws[1:])


def test_one_stratum_gives_the_paired_interval():
    values = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], 50)
    baseline, candidate = (
        paired.average_repeats(np.arange(50), 1.0 * (values == winner), 50) for winner in (-1, 1)
    )
    expected = paired.estimate_difference(paired.PairedSample(baseline, candidate))
    assert estimate_mean(create_sample(values)) == pytest.approx(tuple(expected))


def test_three_votes_on_a_case_are_not_three_cases():
    rng, covered = np.random.default_rng(1), np.zeros(2)
    for _ in range(RUN_COUNT):
        votes = simulate_votes(rng, np.full(40, 0.2), 3)
        estimates = (estimate_mean(create_sample(v)) for v in (votes.mean(axis=0), votes.ravel()))
        covered += [low <= 0.2 <= high for _, low, high in estimates]
    by_case, by_vote = covered / RUN_COUNT
    assert by_case >= 0.93
    assert by_vote < 0.85


def test_oversampling_the_differing_cases_does_not_bias_the_estimate():
    rng, shares, means = np.random.default_rng(2), [0.4, 0.2, 0.4], np.array([0, 0.7, -0.3])
    true_mean, estimates, unweighted_means = means @ shares, [], []
    for _ in range(RUN_COUNT):
        kinds = rng.choice(3, 300, p=shares)
        values = simulate_votes(rng, means[kinds], 2).mean(axis=0)
        values[rng.random(300) >= np.array([0, 0.9, 0.2])[kinds]] = np.nan
        sample = create_sample(values, np.where(kinds, kinds, KNOWN_STRATUM))
        estimates.append(estimate_mean(sample))
        unweighted_means.append(np.nanmean(values))
    mean, low, high = np.transpose(estimates)
    assert mean.mean() == pytest.approx(true_mean, abs=0.015)
    assert np.mean((low <= true_mean) & (true_mean <= high)) >= 0.93
    assert np.mean(unweighted_means) > true_mean + 0.3


def test_an_unrated_stratum_may_have_any_value():
    values = np.r_[np.ones(40), np.full(60, np.nan)]
    sample = create_sample(values, np.repeat([0, 1, KNOWN_STRATUM], [40, 50, 10]))
    _, low, high = estimate_mean(sample)
    assert sample.has_unrated_stratum()
    assert low < 0.4 - 0.5
    assert high > 0.4 + 0.5
    assert not sample.select_units(sample.strata != 1).has_unrated_stratum()
    _, low, high = estimate_mean(sample.select_units(sample.strata == KNOWN_STRATUM))
    assert low < 0 < high


def test_the_turns_of_a_case_share_its_weight():
    case_ids = np.array([0, 0, 0, 1])
    sample = replace(create_sample(np.array([1.0, 1, 1, -1])), case_ids=case_ids)
    assert estimate_mean(sample).mean == pytest.approx(0)


def test_kappa_covers_its_true_value_and_has_width_at_full_agreement():
    rng, covered_count = np.random.default_rng(3), 0
    for _ in range(RUN_COUNT):
        votes = simulate_votes(rng, np.full(40, 0.2), 3, fidelity=0.8)
        _, low, high = estimate_kappa(votes.T.tolist(), np.arange(40)).estimate
        covered_count += low <= 0.8**2 <= high
    assert covered_count / RUN_COUNT >= 0.93
    kappa, low, _ = estimate_kappa(["aa", "bbb"] * 5, np.arange(10)).estimate
    assert kappa == 1
    assert low < 0.5
    # Observed agreement is 2/3, and chance agreement is 1/2.
    assert estimate_kappa(["aa", "bb", "ab"], np.arange(3)).estimate.mean == pytest.approx(1 / 3)
    assert estimate_kappa(["aa", "aa"], np.arange(2)) == (1, None)
