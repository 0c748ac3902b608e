"""Tests a mean difference by betting, which stays valid however often the result is read.

A bet multiplies its wealth by `1 + fraction * payoff` for each cluster, where the payoff is at
least -1 and has a mean of at most 0 under the null hypothesis. The wealth is then a nonnegative
supermartingale, and so is its average over `BET_FRACTIONS`. By Ville's inequality, the probability
that it ever reaches `1 / alpha` is at most `alpha`.
"""

import math

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

BET_FRACTIONS = np.array([0.04, 0.12, 0.22, 0.35, 0.5, 0.7, 0.9])
"""They affect only how soon a difference is detected. Any fractions in [0, 1) are valid."""
_BISECTION_STEPS = 24


def compute_log_returns(payoffs: Floats) -> Floats:
    """Return each bet's log return, replacing the last axis of `payoffs` with that of the bets."""
    return np.log1p(payoffs[..., None] * BET_FRACTIONS).sum(axis=-2)


def average_wealth(log_wealth: Floats) -> Floats:
    """Return the log of the mean wealth over the bets, which are the last axis of `log_wealth`."""
    return np.asarray(np.logaddexp.reduce(log_wealth, axis=-1) - math.log(len(BET_FRACTIONS)))


def compute_payoffs(sums: Floats, weights: Floats, bound: float) -> Floats:
    """Return the payoffs of a bet that the mean difference exceeds `bound`, which is above -1.

    `weights` are the cluster sizes, and `sums` the clusters' sums of differences in [-1, 1], both
    divided by the size of the largest cluster.
    """
    return (sums - bound * weights) / (1 + bound)


def _compute_lower_bound(sums: Floats, weights: Floats, alpha: float) -> float:
    """Return a lower confidence bound of the mean difference that is valid at any stopping time.

    The arguments are those of `compute_payoffs`. The order of the clusters does not matter.
    """
    pairs, counts = np.unique(sums + 1j * weights, return_counts=True)
    rejected, accepted = -1.0, 1.0
    for _ in range(_BISECTION_STEPS):
        bound = (rejected + accepted) / 2
        payoffs = compute_payoffs(pairs.real, pairs.imag, bound)
        log_wealth = counts @ np.log1p(payoffs[:, None] * BET_FRACTIONS)
        if average_wealth(log_wealth) >= -math.log(alpha):
            rejected = bound
        else:
            accepted = bound
    return rejected


def compute_anytime_bounds(
    lowest_sums: Floats, highest_sums: Floats, sizes: Floats, max_size: float, alpha: float
) -> tuple[float, float]:
    """Return an interval of the mean difference, at level 1 - `alpha` at any stopping time.

    The sums are of each cluster's lowest and highest possible differences, which are in [-1, 1].
    `max_size` is the size of the largest cluster that could have been drawn.
    """
    weights = sizes / max_size
    return (
        _compute_lower_bound(lowest_sums / max_size, weights, alpha / 2),
        -_compute_lower_bound(-highest_sums / max_size, weights, alpha / 2),
    )


def compute_equivalent_alpha(alpha: float) -> float:
    """Return the error rate of a fixed-sample interval about as wide as the anytime interval.

    The best bet's log wealth is about `z**2 / 2`, and averaging the bets subtracts about 1.
    """
    return math.erfc(math.sqrt(math.log(2 / alpha) + 1))
