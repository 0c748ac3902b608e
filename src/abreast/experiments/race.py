"""Feeds a run's results to its race, and tells the run which cells it may start."""

import asyncio
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from abreast.checks.models import Outcome
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import costs
from abreast.experiments.cells import PendingCell
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.ordering import ExecutionOrder, load_execution_order
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.race_models import RaceColumn, RaceStatus
from abreast.experiments.race_rules import build_rules
from abreast.jobs.queue import Job
from abreast.statistics.models import StopReason
from abreast.statistics.race import ClusterResults, Race

_SQL = load_queries(__file__)
_LEAD_CELLS_PER_WORKER = 2
_OUTCOME_PRECEDENCE: tuple[Outcome, ...] = ("error", "failed", "unchecked", "passed", "answered")
_STOP_PHRASES: dict[StopReason, str] = {
    "beaten": "beaten",
    "within_margin": "not better than the winner by the margin",
    "no_worse": "shown to be no worse",
    "worse": "shown to be worse",
    "costs_more": "stopped for its cost",
    "decided": "stopped with the race",
}


class RaceTracker:
    """Evaluates the leading clusters that all running columns have ended.

    A later cell is ignored until then, so the decision does not depend on which answers are slow.
    """

    def __init__(
        self, plan: ExperimentPlan, decision: DecisionSettings, order: ExecutionOrder
    ) -> None:
        self.on_advance: Callable[[], None] = lambda: None
        self._repeats = repeats = plan.design.repeats
        self._check_mask = (1 << len(plan.design.checks)) - 1
        sizes = np.array(order.cluster_sizes)
        self._case_counts = np.r_[0, sizes.cumsum()].tolist()
        """The number of cases in the first clusters, by their number."""
        self._case_clusters = np.empty(plan.case_count, dtype=np.int64)
        self._case_clusters[order.case_indexes] = np.repeat(np.arange(len(sizes)), sizes)
        self._race = Race(build_rules(plan, decision), sizes * float(repeats))
        column_count = len(plan.design.columns)
        self._results = ClusterResults(*np.zeros((4, column_count, len(sizes))))
        self._pending_counts = np.tile(sizes * repeats, (column_count, 1))
        self._ended_counts = np.zeros(column_count, dtype=np.int64)
        self._is_cell_ended = np.zeros((plan.row_count, column_count), dtype=bool)
        self._partial_cells: dict[tuple[int, int], tuple[Outcome, int]] = {}

    @classmethod
    async def load_tracker(
        cls, db: Connection, job: Job, plan: ExperimentPlan, decision: DecisionSettings
    ) -> Self:
        """Replay the race on the saved cells."""
        tracker = cls(plan, decision, await load_execution_order(db, plan))
        records = await db.fetch(_SQL["list_cells"], job.id, decision.goal == "cheapest")

        def replay_cells() -> None:
            for record in records:
                tracker._add_result(*record)
            tracker._race.advance_race(tracker._results, tracker._ended_counts)

        await asyncio.to_thread(replay_cells)
        return tracker

    def __contains__(self, position: object) -> bool:
        """Return whether the race may still need the cell at the (row, column) `position`."""
        return isinstance(position, tuple) and position[1] not in self._race.stops

    def list_stopped_columns(self) -> list[int]:
        return list(self._race.stops)

    def compute_rank_limit(self, worker_count: int) -> int:
        """Return the rank of the first row that must wait for more evidence.

        The lead keeps the workers busy during a slow answer, and bounds the wasted requests.
        """
        race = self._race
        running_count = max(1, race.rules.column_count - len(race.stops))
        lead_rows = math.ceil(_LEAD_CELLS_PER_WORKER * worker_count / running_count)
        checkpoint_rank: int = self._case_counts[race.next_checkpoint] * self._repeats
        return checkpoint_rank + lead_rows

    def record_cell(self, cell: PendingCell, outcome: Outcome, scored_checks: int) -> None:
        """Record a cell as `CellWriter.add_cell` saves it, and advance the race if possible."""
        cost_usd = costs.sum_optional_values(
            [turn.telemetry.cost_usd if turn.telemetry else None for turn in cell.turns]
        )
        self._add_result(cell.row.index, cell.column_index, outcome, scored_checks, cost_usd)
        cluster_count = self._race.cluster_count
        self._race.advance_race(self._results, self._ended_counts)
        if self._race.cluster_count > cluster_count:
            self.on_advance()

    def _add_result(
        self, row: int, column: int, outcome: Outcome, scored_checks: int, cost_usd: float | None
    ) -> None:
        if self._is_cell_ended[row, column]:
            return
        if earlier := self._partial_cells.pop((row, column), None):
            outcome = min(outcome, earlier[0], key=_OUTCOME_PRECEDENCE.index)
            scored_checks |= earlier[1]
        if outcome != "error" and scored_checks & self._check_mask != self._check_mask:
            self._partial_cells[row, column] = outcome, scored_checks
            return
        self._is_cell_ended[row, column] = True
        index, results = (column, self._case_clusters[row // self._repeats]), self._results
        results.lowest[index] += outcome == "passed"
        results.highest[index] += outcome in ("passed", "unchecked")
        results.sizes[index] += outcome != "answered"
        if outcome != "error":
            results.costs[index] += math.nan if cost_usd is None else cost_usd
        pending_counts = self._pending_counts[column]
        pending_counts[index[1]] -= 1
        ended_count = self._ended_counts[column]
        while ended_count < len(pending_counts) and not pending_counts[ended_count]:
            ended_count += 1
        self._ended_counts[column] = ended_count

    def build_status(self) -> RaceStatus:
        race, rules, columns = self._race, self._race.rules, []
        case_count, total_count = self._case_counts[race.cluster_count], self._case_counts[-1]
        for column in range(rules.column_count):
            cases, reason, text = case_count, None, None
            if stop := race.stops.get(column):
                cases, reason = self._case_counts[stop.cluster_count], stop.reason
                is_winner = column == race.winner
                text = f"{'won' if is_winner else _STOP_PHRASES[stop.reason]} after {cases:,} cases"
            is_contender = race.is_contender(column)
            columns.append(
                RaceColumn(cases=cases, is_contender=is_contender, reason=reason, text=text)
            )
        remaining = f"{rules.column_count - len(race.stops)} of {rules.column_count} columns"
        if race.is_decided:
            text = f"The race was decided after {case_count:,} of {total_count:,} cases."
        elif race.is_ended:
            text = f"{remaining} stayed in the race for all {total_count:,} cases."
        else:
            text = f"{remaining} are in the race after {case_count:,} of {total_count:,} cases."
        return RaceStatus(
            baseline=rules.baseline,
            goal=rules.goal,
            margin=rules.margin,
            columns=columns,
            winner=race.winner,
            is_ended=race.is_ended,
            text=text,
        )


async def save_status(job: Job, status: RaceStatus, db: Connection) -> None:
    await db.execute(_SQL["save_status"], job.id, job.claim, status)
