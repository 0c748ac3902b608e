"""Lists experiments with their pass rates and their changes from their originals."""

from uuid import UUID

from asyncpg import Record

from abreast.cases.keys import hash_json
from abreast.core.schema import Page
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import store
from abreast.experiments.iteration.changes import list_changes
from abreast.experiments.iteration.models import HistoryEntry
from abreast.experiments.models import Experiment
from abreast.experiments.tallies import OutcomeTally, load_tallies, summarize_tallies
from abreast.statistics.models import PassRate

_SQL = load_queries(__file__)


async def list_history(
    db: Connection, set_id: UUID | None, before: int | None, limit: int
) -> Page[HistoryEntry]:
    """Return a page of experiments, newest first. `set_id` selects the versions of one set."""
    rows = await db.fetch(
        _SQL["list_entries"], set_id, 2**62 if before is None else before, limit + 1
    )
    experiments = await store.get_experiments(
        db, [row[name] for row in rows[:limit] for name in ("id", "original_id")]
    )
    entries = []
    for row in rows[:limit]:
        if not (experiment := experiments.get(row["id"])):  # It was deleted between the queries.
            continue
        original = experiments.get(row["original_id"])
        entries.append(
            HistoryEntry(
                **dict(experiment),
                pass_rates=await _load_pass_rates(db, experiment, row),
                original_id=original.id if original else None,
                changes=list_changes(original, experiment) if original else [],
                scoring_key=_compute_scoring_key(experiment),
            )
        )
    return Page[HistoryEntry](
        items=entries, before=rows[limit - 1]["sequence_number"] if len(rows) > limit else None
    )


async def _load_pass_rates(
    db: Connection, experiment: Experiment, row: Record
) -> list[PassRate | None]:
    """Return each column's pass rate. The cells are read only if the cached tallies are stale."""
    design = experiment.design
    if experiment.status == "running" or not design.checks:
        return [None] * len(design.columns)
    if (tallies := row["tallies"]) is None:
        by_key = await load_tallies(db, experiment.id, design)
        tallies = [
            list(map(list, by_key[index, None, None])) for index in range(len(design.columns))
        ]
        await db.execute(_SQL["cache_tallies"], experiment.id, tallies, row["version"])
    return [summarize_tallies([OutcomeTally(*tally) for tally in column]) for column in tallies]


def _compute_scoring_key(experiment: Experiment) -> str:
    design = experiment.design
    checks = sorted(check.model_dump_json(exclude={"name"}) for check in design.checks)
    sample = design.limit and [design.limit, design.seed]
    return hash_json([str(experiment.set_id), sample, checks, experiment.origin == "recheck"]).hex()
