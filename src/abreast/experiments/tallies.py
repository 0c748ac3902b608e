"""Counts an experiment's outcomes by cluster, for its pass rates."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments.models import Design
from abreast.statistics.models import PassRate
from abreast.statistics.pass_rates import ClusterTally, compute_pass_rate

_SQL = load_queries(__file__)

type TallyKey = tuple[int, int | None, str | None]
"""A column index, and at most one of a check index and a tag."""


class OutcomeTally(NamedTuple):
    """A `ClusterTally` whose errors are apart from its failures."""

    passed: int
    failed: int
    errors: int
    cluster_count: int
    size: int
    rate: float | None


async def load_tallies(
    db: Connection, experiment_id: UUID, design: Design, only_tag: str | None = None
) -> defaultdict[TallyKey, list[OutcomeTally]]:
    """Return the tallies by column, by column and check, and by column and tag."""
    await db.execute("set local enable_seqscan = off; set local jit = off")
    cluster_ids = await db.fetchval(_SQL["list_cluster_ids"], experiment_id)
    tallies = defaultdict[TallyKey, list[OutcomeTally]](list)
    for column, check, tag, *counts in await db.fetch(
        _SQL["count_clusters_by_result"],
        *(experiment_id, design.repeats, len(design.checks), only_tag, cluster_ids),
    ):
        tallies[column, check, tag].append(OutcomeTally(*counts))
    return tallies


def summarize_tallies(tallies: Sequence[OutcomeTally]) -> PassRate | None:
    """Return the pass rate of `tallies`, in which an error has not passed."""
    return compute_pass_rate(
        [
            ClusterTally(passed, failed + errors, cluster_count, size, rate)
            for passed, failed, errors, cluster_count, size, rate in tallies
        ],
        sum(tally.errors * tally.cluster_count for tally in tallies),
    )
