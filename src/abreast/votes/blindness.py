"""Records that the owner was sent an experiment's answers together with their columns.

The owner's later votes and labels on that experiment are not blind. A route that sends such data
calls one of these functions.
"""

from uuid import UUID

from abreast.db.pool import Connection

_MARK_SQL = "update experiments set authors_shown_at = now() where authors_shown_at is null"


async def mark_authors_shown(db: Connection, experiment_id: UUID) -> None:
    await db.execute(f"{_MARK_SQL} and id = $1", experiment_id)


async def mark_comparison_shown(db: Connection, experiment_id: UUID, against: UUID | None) -> None:
    """Mark an experiment and its baseline run, which is `against` or else its decision's."""
    baseline_id = against or await db.fetchval(
        "select (decision ->> 'against')::uuid from experiments where id = $1", experiment_id
    )
    await db.execute(f"{_MARK_SQL} and id in ($1, $2)", experiment_id, baseline_id)


async def mark_all_authors_shown(db: Connection) -> None:
    await db.execute(_MARK_SQL)
