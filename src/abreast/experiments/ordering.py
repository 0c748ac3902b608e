"""Orders a set's cases at random, by a hash of the seed and each case's key.

The order does not depend on the order of the file. A sample is a prefix of it, so a larger sample
contains a smaller one, and a run that stops early has completed a random sample.
"""

from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.cells import PendingRow
from abreast.experiments.plan import ExperimentPlan

_SQL = load_queries(__file__)


@dataclass(frozen=True)
class ExecutionOrder:
    """The order in which an experiment's rows are run. The repeats of a case are consecutive."""

    case_indexes: array[int]
    repeats: int
    cluster_sizes: Sequence[int] = ()
    """In a race, a cluster's cases are consecutive too. This is the number of cases in each."""

    def list_row_indexes(self, ranks: Iterable[int]) -> list[int]:
        """Return the index of the row at each of `ranks`, which are positions in this order."""
        repeats = self.repeats
        return [self.case_indexes[rank // repeats] * repeats + rank % repeats for rank in ranks]


async def draw_sample(db: Connection, plan: ExperimentPlan) -> ExperimentPlan:
    """Return `plan` with the `case_positions` that its design's `limit` and `seed` select."""
    if plan.case_count == plan.prompt_set.cases:
        return plan
    positions = await _shuffle_cases(db, plan, plan.prompt_set.cases)
    return replace(plan, case_positions=sorted(positions[: plan.case_count]))


async def load_execution_order(db: Connection, plan: ExperimentPlan) -> ExecutionOrder:
    if plan.is_race:
        arguments = plan.prompt_set.id, plan.design.seed, plan.case_positions, plan.case_count
        await db.execute("set local jit = off")
        [(positions, cluster_sizes)] = await db.fetch(_SQL["shuffle_clusters"], *arguments)
    else:
        positions, cluster_sizes = await _shuffle_cases(db, plan, plan.case_count), ()
    if plan.case_positions:
        case_indexes = {position: index for index, position in enumerate(plan.case_positions)}
        positions = [case_indexes[position] for position in positions]
    return ExecutionOrder(array("i", positions), plan.design.repeats, cluster_sizes)


async def load_rows(
    db: Connection, plan: ExperimentPlan, order: ExecutionOrder, ranks: Collection[int]
) -> list[PendingRow]:
    """Return the row at each of `ranks` of `order`, with its cases and set-ups rendered."""
    indexes = order.list_row_indexes(ranks)
    row_cases = await plan.load_cases(db, indexes)
    return [
        PendingRow(index, cases, plan.render_setups(cases), rank)
        for rank, index, cases in zip(ranks, indexes, row_cases, strict=True)
    ]


async def _shuffle_cases(db: Connection, plan: ExperimentPlan, case_count: int) -> list[int]:
    await db.execute("set local jit = off")
    positions: list[int] = await db.fetchval(
        _SQL["shuffle_cases"], plan.prompt_set.id, plan.design.seed, plan.case_positions, case_count
    )
    return positions
