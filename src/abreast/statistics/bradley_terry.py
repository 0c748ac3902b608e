"""Estimates Bradley-Terry strengths and their covariance. docs/verdicts.md gives the method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.intervals import Z_SCORE_95

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]

PRIOR_VARIANCE = 4.0
_MAX_BLOCK_ELEMENTS = 250_000


@dataclass(frozen=True)
class PairwiseComparisons:
    """Parallel arrays of comparisons, in each of which `first` beat or tied with `second`."""

    first: IntArray
    second: IntArray
    tied: NDArray[np.bool_]
    cluster: IntArray
    """The cluster of each comparison. Only different clusters are assumed to be independent."""

    def build_matrix(
        self, contender_count: int, weights: NDArray[np.bool_] | FloatArray
    ) -> FloatArray:
        """Return the square matrix of the sums of `weights`, indexed by `[first, second]`."""
        sums = np.bincount(
            self.first * contender_count + self.second, weights, contender_count * contender_count
        )
        return sums.astype(np.float64).reshape(contender_count, contender_count)


@dataclass(frozen=True)
class BradleyTerryFit:
    """The fitted strengths and their covariance, with the win and tie counts."""

    wins: FloatArray
    """`wins[i, j]` is the number of times that contender i beat contender j."""
    ties: FloatArray
    group: IntArray
    """Each contender's connected component in the comparison graph.

    Strengths are comparable only within a component.
    """
    strength: FloatArray
    """Each contender's strength in log-odds, centred on the mean of its group."""
    covariance: FloatArray

    def compute_margins(self) -> FloatArray:
        """Return the half-width of each strength's 95% confidence interval."""
        return _compute_margins(np.diag(self.covariance))

    def compute_superiority_matrix(self) -> NDArray[np.bool_]:
        """Return a matrix whose `[i, j]` is true if i is significantly stronger than j.

        This requires that both are in one group, and that the 95% confidence interval of
        `strength[i] - strength[j]` lies above zero.
        """
        margin = _compute_margins(_compute_difference_variances(self.covariance))
        return _build_same_group_mask(self.group) & (
            _compute_pairwise_differences(self.strength) > margin
        )


def fit_bradley_terry(pairs: PairwiseComparisons, contender_count: int) -> BradleyTerryFit:
    """Fit the Bradley-Terry model to `pairs`, with a cluster-robust sandwich covariance.

    Contenders are numbered from 0 to `contender_count - 1`. A tie counts as half a win for each.
    """
    wins, ties = (
        pairs.build_matrix(contender_count, ~pairs.tied),
        pairs.build_matrix(contender_count, pairs.tied),
    )
    ties = ties + ties.T
    scores = wins + ties / 2
    comparison_counts = scores + scores.T
    group = _find_connected_components(comparison_counts > 0)
    strength = _find_map_estimate(scores)

    win_probability = _compute_win_probabilities(strength)
    outcome_variance = win_probability * win_probability.T
    information = _compute_laplacian(comparison_counts * outcome_variance)
    same_group = _build_same_group_mask(group)
    group_mean_matrix = same_group / same_group.sum(axis=1)
    # Adding `group_mean_matrix` makes the Fisher information invertible, and does not change the
    # variance of any difference within a group.
    resistance = _compute_difference_variances(np.linalg.inv(information + group_mean_matrix))
    prior = np.eye(contender_count) / PRIOR_VARIANCE
    gradient_covariance = (
        _sum_gradient_outer_products(pairs, win_probability)
        + _compute_laplacian(outcome_variance * _compute_small_sample_correction(pairs, resistance))
        + prior
    )
    centered_inverse_hessian = (np.eye(contender_count) - group_mean_matrix) @ np.linalg.inv(
        information + prior
    )
    return BradleyTerryFit(
        wins,
        ties,
        group,
        strength,
        centered_inverse_hessian @ gradient_covariance @ centered_inverse_hessian.T,
    )


def _find_map_estimate(scores: FloatArray) -> FloatArray:
    """Return the maximum a posteriori strengths under a normal prior, by Newton's method.

    Each step is halved until it increases the log posterior or is within the tolerance.
    """

    def compute_log_posterior(candidate_strength: FloatArray) -> float:
        negative_log_likelihood = (
            scores * np.logaddexp(0, -_compute_pairwise_differences(candidate_strength))
        ).sum()
        return float(
            -negative_log_likelihood
            - candidate_strength @ candidate_strength / (2 * PRIOR_VARIANCE)
        )

    strength = np.zeros(len(scores))
    comparison_counts, prior = scores + scores.T, np.eye(len(scores)) / PRIOR_VARIANCE
    while True:
        win_probability = _compute_win_probabilities(strength)
        gradient = (scores - comparison_counts * win_probability).sum(axis=1) - prior @ strength
        step = np.linalg.solve(
            _compute_laplacian(comparison_counts * win_probability * win_probability.T) + prior,
            gradient,
        )
        current_log_posterior = compute_log_posterior(strength)
        while (exceeds_tolerance := np.abs(step).max(initial=0) > 1e-6) and (
            compute_log_posterior(strength + step) <= current_log_posterior
        ):
            step /= 2
        strength += step
        if not exceeds_tolerance:
            return strength


def _sum_gradient_outer_products(
    pairs: PairwiseComparisons, win_probability: FloatArray
) -> FloatArray:
    """Return the sum, over clusters, of the outer product of the log-likelihood gradient."""
    contender_count = len(win_probability)
    residual = np.where(pairs.tied, 0.5, 1.0) - win_probability[pairs.first, pairs.second]
    total = np.zeros((contender_count, contender_count))
    for pair_indexes, cluster_indexes, cluster_count in _iter_cluster_blocks(
        pairs.cluster, max(1, _MAX_BLOCK_ELEMENTS // max(contender_count, 1))
    ):
        first_residuals, second_residuals = (
            np.bincount(
                cluster_indexes * contender_count + side[pair_indexes],
                residual[pair_indexes],
                cluster_count * contender_count,
            )
            for side in (pairs.first, pairs.second)
        )
        gradients = (first_residuals - second_residuals).reshape(cluster_count, contender_count)
        total += gradients.T @ gradients
    return total


def _iter_cluster_blocks(
    cluster: IntArray, max_clusters: int
) -> Iterator[tuple[IntArray, IntArray, int]]:
    """Split the comparisons into blocks of at most `max_clusters` clusters.

    For each block, yield the indexes of its comparisons, each comparison's cluster index within the
    block, and the number of clusters.
    """
    order = np.argsort(cluster, kind="stable")
    cluster_ids, cluster_indexes = np.unique(cluster[order], return_inverse=True)
    for start in range(0, len(cluster_ids), max_clusters):
        cluster_count = min(max_clusters, len(cluster_ids) - start)
        block = slice(*np.searchsorted(cluster_indexes, [start, start + cluster_count]))
        yield order[block], cluster_indexes[block] - start, cluster_count


def _compute_small_sample_correction(
    pairs: PairwiseComparisons, resistance: FloatArray
) -> FloatArray:
    """Return the variance to add for each pair of contenders, in units of p(1 - p).

    The empirical variance is too small if there are few clusters, or if one contender wins every
    comparison. A cluster with n comparisons of a pair therefore adds its worst-case variance, n²,
    scaled by min(1, nR), where R is the pair's `resistance`: the model-based variance of its
    strength difference. The total approximates the four pseudo-observations of the Agresti-Coull
    interval.
    """
    contender_count = len(resistance)
    pair_indexes = np.minimum(pairs.first, pairs.second) * contender_count + np.maximum(
        pairs.first, pairs.second
    )
    cluster = np.unique(pairs.cluster, return_inverse=True)[1]
    keys, n = np.unique(cluster * contender_count**2 + pair_indexes, return_counts=True)
    unique_pair_indexes = keys % contender_count**2
    corrections = n**2 * np.minimum(1, n * resistance.ravel()[unique_pair_indexes])
    upper_triangle = np.bincount(unique_pair_indexes, corrections, contender_count**2).reshape(
        contender_count, contender_count
    )
    return (upper_triangle + upper_triangle.T).astype(np.float64)


def _find_connected_components(adjacency: NDArray[np.bool_]) -> IntArray:
    """Return each node's connected component, labelled by the lowest node index in it."""
    group = np.full(len(adjacency), -1)
    for root_index in range(len(adjacency)):
        frontier = np.array([root_index])
        while len(frontier := frontier[group[frontier] < 0]):
            group[frontier] = root_index
            frontier = np.flatnonzero(adjacency[frontier].any(axis=0))
    return group


def _build_same_group_mask(group: IntArray) -> NDArray[np.bool_]:
    return np.equal.outer(group, group)


def _compute_margins(variances: FloatArray) -> FloatArray:
    """Return the half-widths of the 95% normal confidence intervals for `variances`."""
    # Rounding error can make a zero variance slightly negative.
    return Z_SCORE_95 * np.sqrt(np.maximum(variances, 0))


def _compute_win_probabilities(strength: FloatArray) -> FloatArray:
    return np.exp(-np.logaddexp(0, -_compute_pairwise_differences(strength)))


def _compute_pairwise_differences(values: FloatArray) -> FloatArray:
    return np.subtract.outer(values, values)


def _compute_difference_variances(covariance: FloatArray) -> FloatArray:
    """Return the matrix of Var(x[i] - x[j]), given the `covariance` of x."""
    variances = np.diag(covariance)
    return np.add.outer(variances, variances) - 2 * covariance


def _compute_laplacian(weights: FloatArray) -> FloatArray:
    """Return the graph Laplacian of the symmetric matrix `weights`."""
    totals: FloatArray = weights.sum(axis=1)
    return np.diag(totals) - weights
