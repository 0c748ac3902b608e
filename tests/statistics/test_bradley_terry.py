"""Unit tests of the Bradley-Terry fit. A vote is a (prompt, winners, losers) tuple."""

import math
import random
from dataclasses import replace

import choix
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.statistics.bradley_terry import PRIOR_VARIANCE, PairwiseComparisons, fit_bradley_terry


def fit_votes(votes, contender_count):
    rows = [
        (winner, opponent, index < len(winners), prompt)
        for prompt, winners, losers in votes
        for winner_index, winner in enumerate(winners)
        for index, opponent in enumerate([*winners, *losers])
        if index > winner_index and opponent != winner
    ]
    first, second, tied, cluster = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    return fit_bradley_terry(
        PairwiseComparisons(first, second, tied.astype(bool), cluster), contender_count
    )


def assign_distinct_prompts(outcomes):
    return [(prompt, winners, losers) for prompt, (winners, losers) in enumerate(outcomes)]


def simulate_votes(rng, strengths, prompt_count, repeat_count=1):
    """Return votes on two to five answers whose expected pairwise scores follow Bradley-Terry.

    Let s be a contender's normalized e^strength, t be `tie_probability` and c be `scale`. All
    answers tie with probability t, and each wins with probability cs - t/2, so its expected score
    against any other is cs. A repeat of a prompt reuses the previous outcome with probability 0.7.
    """
    votes = []
    for prompt in range(prompt_count):
        contenders = rng.choices(range(len(strengths)), k=rng.randint(2, 5))
        odds = [math.exp(strengths[contender]) for contender in contenders]
        tie_probability = min(odds) / sum(odds)
        scale = 1 + (len(contenders) / 2 - 1) * tie_probability
        weights = [scale * value / sum(odds) - tie_probability / 2 for value in odds]
        outcomes = [
            ([winner], contenders[:index] + contenders[index + 1 :])
            for index, winner in enumerate(contenders)
        ]
        for repeat_index in range(repeat_count):
            if not repeat_index or rng.random() < 0.3:
                [outcome] = rng.choices([*outcomes, (contenders, [])], [*weights, tie_probability])
            votes.append((prompt, *outcome))
    return votes


def estimate_coverage(
    contender_count,
    prompt_count,
    repeat_count=1,
    run_count=300,
    transform_votes=lambda votes: votes,
):
    """Return the coverage rates of the confidence intervals for strengths and for differences."""
    rng, strength_coverage, difference_coverage = random.Random(8), [], []
    for _ in range(run_count):
        true_strengths = np.array([rng.gauss(0, 0.7) for _ in range(contender_count)])
        result = fit_votes(
            transform_votes(simulate_votes(rng, true_strengths, prompt_count, repeat_count)),
            contender_count,
        )
        if result.group.any():
            continue
        error = result.strength - (true_strengths - true_strengths.mean())
        strength_coverage.extend(abs(error) <= result.compute_margins())
        # With `error` as the strengths, each significant difference is a coverage failure.
        coverage_failures = replace(result, strength=error).compute_superiority_matrix()
        difference_coverage.append(
            1 - coverage_failures.sum() / (contender_count * (contender_count - 1) / 2)
        )
    return np.mean(strength_coverage), np.mean(difference_coverage)


def split_into_pairs(votes):
    pairs = []
    for _, winners, losers in votes:
        for index, winner in enumerate(winners):
            pairs += [([winner], [opponent]) for opponent in losers]
            pairs += [([winner, opponent], []) for opponent in winners[index + 1 :]]
    return assign_distinct_prompts(pairs)


contenders_strategy = st.lists(st.integers(0, 5), min_size=1, max_size=4)
votes_strategy = st.lists(
    st.tuples(st.integers(0, 9), contenders_strategy, contenders_strategy | st.just([]))
)


def test_strengths_match_choix():
    votes = simulate_votes(random.Random(1), np.linspace(-2, 2, 7), 150)
    # choix does not support ties, so a win counts twice and a tie is one win for each side.
    doubled_pairs = []
    for _, winners, losers in split_into_pairs(votes):
        doubled_pairs += (
            [(*winners, *losers)] * 2 if losers else [tuple(winners), tuple(reversed(winners))]
        )
    distinct_pairs = [(winner, loser) for winner, loser in doubled_pairs if winner != loser]
    expected_strengths = choix.opt_pairwise(7, distinct_pairs, alpha=1 / PRIOR_VARIANCE, tol=1e-10)
    assert fit_votes(votes, 7).strength == pytest.approx(expected_strengths, abs=1e-6)


@given(votes_strategy, st.randoms(use_true_random=False))
def test_fit_is_invariant_to_vote_order_and_contender_numbering(votes, rng):
    permutation = rng.sample(range(6), 6)
    permuted_votes = [
        (
            -prompt,
            [permutation[contender] for contender in winners],
            [permutation[contender] for contender in losers],
        )
        for prompt, winners, losers in votes
    ]
    original_fit, permuted_fit = (
        fit_votes(votes, 6),
        fit_votes(rng.sample(permuted_votes, len(votes)), 6),
    )
    assert np.isfinite(original_fit.covariance).all()
    assert permuted_fit.strength[permutation] == pytest.approx(original_fit.strength, abs=1e-6)
    assert permuted_fit.compute_margins()[permutation] == pytest.approx(
        original_fit.compute_margins(), abs=1e-6
    )


@pytest.mark.parametrize("vote_count", [1, 5, 8, 100, 100_000])
def test_unanimous_votes_give_finite_strength_and_nonzero_margin(vote_count):
    result = fit_votes(assign_distinct_prompts([([0], [1])] * vote_count), 2)
    assert 0 < result.strength[0] < 10
    assert 0.5 < result.compute_margins()[0] < 10
    assert result.compute_superiority_matrix()[0, 1] == (vote_count >= 8)


@pytest.mark.parametrize("vote_count", [5, 20, 100])
def test_intervals_cover_true_strength_at_extreme_win_probabilities(vote_count):
    """Exact coverage: the total probability of outcomes whose interval contains the true value."""
    results = [
        fit_votes(
            assign_distinct_prompts([([0], [1])] * wins + [([1], [0])] * (vote_count - wins)), 2
        )
        for wins in range(vote_count + 1)
    ]
    for win_probability in (0.5, 0.7, 0.9, 0.95, 0.975, 0.99):
        coverage = sum(
            math.comb(vote_count, wins)
            * win_probability**wins
            * (1 - win_probability) ** (vote_count - wins)
            for wins, result in enumerate(results)
            if abs(result.strength[0] - math.log(win_probability / (1 - win_probability)) / 2)
            <= result.compute_margins()[0]
        )
        assert coverage >= 0.91  # Win counts are discrete, so coverage oscillates around 0.95.


@pytest.mark.parametrize(
    ("contender_count", "prompt_count", "repeat_count"), [(6, 300, 1), (5, 200, 3), (20, 600, 1)]
)
def test_interval_coverage_is_close_to_95_percent(contender_count, prompt_count, repeat_count):
    for coverage in estimate_coverage(
        contender_count, prompt_count, repeat_count, run_count=1800 // contender_count
    ):
        assert 0.93 <= coverage <= 0.97


def test_treating_pairs_or_repeats_as_independent_causes_undercoverage():
    assert estimate_coverage(6, 200, run_count=100, transform_votes=split_into_pairs)[0] < 0.92
    unclustered_coverage = estimate_coverage(
        4, 100, 4, 100, lambda votes: assign_distinct_prompts(vote[1:] for vote in votes)
    )
    assert unclustered_coverage[0] < 0.85


@pytest.mark.parametrize(
    ("contender_count", "prompt_count", "repeat_count"), [(2, 3, 1), (3, 10, 1), (4, 4, 20)]
)
def test_intervals_are_conservative_with_few_prompts(contender_count, prompt_count, repeat_count):
    assert min(estimate_coverage(contender_count, prompt_count, repeat_count)) >= 0.95


@pytest.mark.parametrize(
    "votes",
    [
        [(0, [0], range(1, 16))],
        [(0, [0], [1])] * 500,
        [(0, [0], [1])] * 300 + [(0, [1], [0])] * 200,
    ],
)
def test_votes_on_one_prompt_give_no_significant_difference(votes):
    assert not fit_votes(votes, 16).compute_superiority_matrix().any()


def test_only_ties_give_equal_strengths_with_nonzero_margins():
    small_sample_fit, large_sample_fit = (
        fit_votes(assign_distinct_prompts([([0, 1], [])] * vote_count), 2)
        for vote_count in (3, 300)
    )
    assert small_sample_fit.strength == pytest.approx([0, 0])
    assert small_sample_fit.compute_margins()[0] > 1 > large_sample_fit.compute_margins()[0] > 0


def test_groups_linked_by_one_vote_have_no_significant_difference():
    within_group_outcomes = [([0], [1]), ([1], [0]), ([2], [3]), ([3], [2])] * 200
    result = fit_votes(assign_distinct_prompts([*within_group_outcomes, ([1], [2])]), 4)
    assert not result.compute_superiority_matrix().any()
    assert (result.compute_margins() > 1).all()


def test_disconnected_contenders_are_not_compared():
    result = fit_votes(assign_distinct_prompts([([0], [1]), ([2], [3]), ([4], [4])] * 50), 5)
    assert result.group.tolist() == [0, 0, 2, 2, 4]
    assert np.argwhere(result.compute_superiority_matrix()).tolist() == [[0, 1], [2, 3]]


def test_duplicate_pane_does_not_increase_contender_strength():
    """Three equal answers, two of them from contender 0, each win a third of the votes."""
    result = fit_votes(
        assign_distinct_prompts([([0], [0, 1]), ([0], [0, 1]), ([1], [0, 0])] * 20), 2
    )
    assert result.strength == pytest.approx([0, 0])


def test_difference_can_be_significant_when_intervals_overlap():
    """Contenders 0 and 1 have 500 comparisons, but only one vote links them to contender 2."""
    votes = [([0], [1])] * 300 + [([1], [0])] * 200 + [([1, 2], [])]
    result = fit_votes(assign_distinct_prompts(votes), 3)
    assert result.strength[0] - result.compute_margins()[0] < result.strength[1]
    assert result.compute_superiority_matrix()[0, 1]
