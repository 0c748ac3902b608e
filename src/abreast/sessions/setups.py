"""Stores the set-ups that answers refer to."""

from collections.abc import Sequence
from uuid import UUID

from abreast.db.pool import Connection
from abreast.generation.models import Setup

_SAVE_SETUPS_SQL = """with requested as (
    select * from json_populate_recordset(null::setups, $1)
), existing as (
    select s.id from requested,
        lateral (select id from setups where id = requested.id for key share) s
)
insert into setups (id, model_name, context_text, settings, tools)
select id, model_name, context_text, settings, tools from requested
where id not in (select id from existing) order by id
on conflict do nothing"""


async def save_setups(db: Connection, user_id: UUID, setups: Sequence[Setup]) -> None:
    """Insert the missing `setups`, and keep all of them from being deleted until `db` commits."""
    records = [dict(setup, id=setup.compute_id(user_id)) for setup in setups]
    await db.execute(_SAVE_SETUPS_SQL, records)
