"""Exports an experiment as an experiment file, and serves that format's JSON Schema."""

import asyncio
from typing import Any
from uuid import UUID

from pydantic_core import from_json

from abreast.core import limits
from abreast.core.routing import create_api_router
from abreast.db.pool import Connection, Database
from abreast.db.queries import load_queries
from abreast.experiments import sets, store
from abreast.experiments.comparison import results_files

router = create_api_router("Experiments")

_SQL = load_queries(__file__)


@router.get("/experiment-file-schema")
def get_experiment_file_schema() -> dict[str, Any]:
    """Return the JSON Schema of the experiment files that `abreast run` takes."""
    from abreast.experiment_files.json_schema import build_json_schema

    return build_json_schema()


async def export_experiment_file(
    database: Database, user_id: UUID, experiment_id: UUID
) -> tuple[str, str]:
    """Return the experiment's title, and the YAML file with which `abreast run` repeats it."""
    async with database.open_user_transaction(user_id) as db:
        experiment = await store.get_experiment(db, experiment_id)
        prompt_set = await sets.get_prompt_set(db, experiment.set_id)
        rows = await _load_set_rows(db, prompt_set.id, prompt_set.cases)
        against = experiment.decision.against
        results_file = await results_files.find_header(db, against) if against else None

    def write_file() -> str:
        from abreast.experiment_files.writer import write_experiment_file

        file_name = results_file.title if results_file else None
        return write_experiment_file(
            experiment, prompt_set, [*map(from_json, rows or ())], file_name
        )

    return experiment.title, await asyncio.to_thread(write_file)


async def _load_set_rows(db: Connection, set_id: UUID, case_count: int) -> list[bytes] | None:
    """Return the JSON of each row of a set, or None if the set is too large to include."""
    if case_count > limits.INLINE_SET_ROWS:
        return None
    if await db.fetchval(_SQL["measure_set"], set_id) > limits.INLINE_SET_BYTES:
        return None
    return [record["cells"] for record in await db.fetch(_SQL["list_set_rows"], set_id)]
