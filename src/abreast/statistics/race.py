"""Decides when each column of a race stops, from its results on clusters in a random order.

For independent clusters, with the error rate `ALPHA`, and wherever the race stops:

- The column with the highest true pass rate is `beaten` with probability below `ALPHA`. With a
  margin, this also bounds the probability that the winner is more than the margin below it.
- The intervals of all columns' differences from the baseline cover jointly with probability at
  least `1 - ALPHA`. So the goal `cheapest` rarely selects a column that is worse than the margin.

A column is beaten by one bet against a weighted average of its rivals. The weights depend only on
earlier clusters, so the bet is fair or losing if no rival is better, whatever their number.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abreast.statistics.betting import (
    BET_FRACTIONS,
    Floats,
    average_wealth,
    compute_log_returns,
    compute_payoffs,
)
from abreast.statistics.models import StopReason

type _Mask = NDArray[np.bool_]

ALPHA = 0.05
_RIVAL_WEIGHT_RATE = 2.0
"""The log of the factor by which each additional pass increases a rival's weight."""
_BLOCK_GROWTH_DIVISOR = 40
_MIN_COST_CLUSTERS = 30
_COST_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RaceRules:
    column_count: int
    baseline: int = 0
    goal: Literal["best", "cheapest"] = "best"
    margin: float = 0.0
    is_gated: bool = False
    """If true, no column stops before it is shown to be above or below the baseline's margin."""

    @property
    def bound_alpha(self) -> float:
        """Return the error rate of each end of each column's interval against the baseline."""
        return ALPHA / 2 / (self.column_count - 1)


class ColumnStop(NamedTuple):
    cluster_count: int
    reason: StopReason


class ClusterResults(NamedTuple):
    """Each array has a row for each column, and an item for each cluster in the race's order."""

    lowest: Floats
    """The number of the cluster's cells that passed."""
    highest: Floats
    """The number that passed or are unchecked."""
    sizes: Floats
    """The number to which a check applies."""
    costs: Floats
    """The cost of the cluster's answers, which is NaN if it is unknown."""


class Race:
    """The state of a race. It is a function of the results, not of when they were added."""

    def __init__(self, rules: RaceRules, cluster_sizes: Floats) -> None:
        self.rules = rules
        self.cluster_count = 0
        """The number of clusters that have been evaluated."""
        self.stops: dict[int, ColumnStop] = {}
        self.winner: int | None = None
        count, bet_count = rules.column_count, len(BET_FRACTIONS)
        self._max_size = float(cluster_sizes.max())
        self._total_count = len(cluster_sizes)
        self._is_running = np.ones(count, dtype=bool)
        self._is_contender = np.ones(count, dtype=bool)
        self._is_no_worse = np.zeros(count, dtype=bool)
        self._is_worse = np.zeros(count, dtype=bool)
        self._totals, self._costs = np.zeros(count), np.zeros(count)
        self._relative_costs = np.full(count, np.nan)
        self._rival_wealth = np.zeros((count, bet_count))
        self._margin_wealth = np.zeros((count, count, bet_count))
        self._baseline_wealth = np.zeros((3, count, bet_count))
        """The bets that each column is better, no worse, and worse by more than the margin."""

    @property
    def is_decided(self) -> bool:
        return not self._is_running.any()

    @property
    def is_ended(self) -> bool:
        return self.is_decided or self.cluster_count == self._total_count

    @property
    def next_checkpoint(self) -> int:
        """Return the number of clusters that the running columns need for the next evaluation."""
        block_size = max(1, self.cluster_count // _BLOCK_GROWTH_DIVISOR)
        return min(self.cluster_count + block_size, self._total_count)

    def is_contender(self, column: int) -> bool:
        """Return whether `column` could still meet the goal. A gate may keep others running."""
        return bool(self._is_contender[column])

    def advance_race(self, results: ClusterResults, ended_counts: NDArray[np.int64]) -> None:
        """Evaluate the clusters that every running column has ended.

        `ended_counts` is the number of leading clusters of `results` that each column has ended.
        """
        while not self.is_ended and ended_counts[self._is_running].min() >= self.next_checkpoint:
            block = slice(self.cluster_count, self.next_checkpoint)
            self.cluster_count = block.stop
            lowest, highest, sizes, costs = (
                np.where(self._is_running[:, None], values[:, block] / self._max_size, 0.0)
                for values in results
            )
            self._evaluate_block(lowest, highest, sizes.max(axis=0), costs)

    def _evaluate_block(
        self, lowest: Floats, highest: Floats, weights: Floats, costs: Floats
    ) -> None:
        rules = self.rules
        is_better = self._bet_against_baseline(lowest, highest, weights)
        is_settled = self._is_no_worse | self._is_worse
        is_settled[rules.baseline] = True
        if rules.goal == "best":
            reasons = self._eliminate_rivals(lowest, highest, weights, is_better)
            is_needed = self._is_contender & (self.winner is None)
        else:
            reasons = self._eliminate_by_cost(costs)
            is_needed = self._is_contender & ~is_settled
        if rules.is_gated:
            is_needed |= self._is_running & ~is_settled
        if rules.is_gated or rules.goal == "cheapest":
            is_needed[rules.baseline] |= (is_needed & ~is_settled).any()
        for column in np.flatnonzero(self._is_running & ~is_needed).tolist():
            self.stops[column] = ColumnStop(self.cluster_count, reasons[column])
        self._is_running &= is_needed

    def _bet_against_baseline(self, lowest: Floats, highest: Floats, weights: Floats) -> _Mask:
        """Update which columns are no worse and worse, and return which are better now."""
        baseline, margin = self.rules.baseline, self.rules.margin
        is_paired = self._is_running & self._is_running[baseline]
        is_paired[baseline] = False
        if not is_paired.any():
            return is_paired
        gains, losses = lowest - highest[baseline], lowest[baseline] - highest
        payoffs = np.stack(
            [
                gains,
                compute_payoffs(gains, weights, -margin),
                compute_payoffs(losses, weights, margin),
            ]
        )
        self._baseline_wealth += compute_log_returns(payoffs) * is_paired[:, None]
        is_shown = average_wealth(self._baseline_wealth) >= -math.log(self.rules.bound_alpha)
        is_better, self._is_no_worse, self._is_worse = is_shown
        is_paired &= is_better
        return is_paired

    def _eliminate_rivals(
        self, lowest: Floats, highest: Floats, weights: Floats, is_better: _Mask
    ) -> list[StopReason]:
        """Apply the goal `best`, and return the reason that each column would have to stop."""
        rules, contenders = self.rules, self._is_contender
        count, baseline = rules.column_count, rules.baseline
        if self.winner is None:
            is_rival = contenders & ~np.eye(count, dtype=bool)
            totals = np.where(is_rival, self._totals, -np.inf)
            shares = np.exp(_RIVAL_WEIGHT_RATE * (totals - totals.max(axis=1, keepdims=True)))
            rival_results = (shares / shares.sum(axis=1, keepdims=True)) @ lowest
            self._rival_wealth += compute_log_returns(rival_results - highest) * contenders[:, None]
            self._totals += (lowest + highest).sum(axis=1) / 2
            # The factor bounds by `alpha` the probability that one of equal columns wins.
            alpha = ALPHA / (2 if rules.margin else 1) * (count - 1) / count
            is_beaten = average_wealth(self._rival_wealth) >= -math.log(alpha)
            # The baseline remains until the comparison itself shows a contender to be better.
            is_beaten[baseline] &= (is_better & contenders & ~is_beaten).any()
            if (contenders & ~is_beaten).any():
                contenders &= ~is_beaten
            if contenders.sum() == 1:
                self.winner = int(contenders.argmax())
            elif rules.margin:
                self.winner = self._find_winner_within_margin(lowest, highest, weights)
        return [
            "decided" if column == self.winner else "within_margin" if is_contender else "beaten"
            for column, is_contender in enumerate(contenders)
        ]

    def _find_winner_within_margin(
        self, lowest: Floats, highest: Floats, weights: Floats
    ) -> int | None:
        """Return a contender that no other exceeds by the margin, preferring the baseline."""
        rules, contenders = self.rules, self._is_contender
        payoffs = compute_payoffs(lowest[:, None] - highest, weights, -rules.margin)
        self._margin_wealth += compute_log_returns(payoffs)
        is_shown = average_wealth(self._margin_wealth) >= -math.log(rules.bound_alpha)
        np.fill_diagonal(is_shown, val=True)
        is_eligible = contenders & is_shown[:, contenders].all(axis=1)
        if is_eligible[rules.baseline]:
            return rules.baseline
        if not is_eligible.any():
            return None
        return int(np.where(is_eligible, self._totals, -np.inf).argmax())

    def _eliminate_by_cost(self, costs: Floats) -> list[StopReason]:
        """Apply the goal `cheapest`, and return the reason that each column would have to stop."""
        baseline, contenders = self.rules.baseline, self._is_contender
        self._costs += costs.sum(axis=1)
        # Costs are relative to the baseline's on the same clusters, because columns stop apart.
        baseline_cost = self._costs[baseline]
        is_running = self._is_running
        self._relative_costs[is_running] = self._costs[is_running] / (baseline_cost or 1)
        is_qualified = self._is_no_worse.copy()
        is_qualified[baseline] = True
        relative_costs = self._relative_costs
        cheapest = baseline
        for column in np.flatnonzero(is_qualified).tolist():
            if relative_costs[column] < relative_costs[cheapest] - _COST_TOLERANCE:
                cheapest = column
        contenders &= ~self._is_worse
        if self.cluster_count >= _MIN_COST_CLUSTERS:
            costs_more = relative_costs > relative_costs[cheapest] + _COST_TOLERANCE
            contenders &= is_qualified | ~costs_more
        if not (contenders & ~is_qualified).any():
            self.winner = cheapest
        reasons: list[StopReason] = [
            "worse" if is_worse else "no_worse" if is_no_worse else "costs_more"
            for is_worse, is_no_worse in zip(self._is_worse, self._is_no_worse, strict=True)
        ]
        reasons[baseline] = "decided"
        return reasons
