"""Defines the HTTP routes for the experiment history and for derived prompt sets."""

from typing import Annotated
from uuid import UUID

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Page
from abreast.core.user_queue import UserQueue
from abreast.db.pool import DatabaseDep
from abreast.experiments.iteration import derived_sets, history
from abreast.experiments.iteration.models import FailureSetOptions, HistoryEntry, SessionSetOptions
from abreast.experiments.models import SetPreview

router = create_api_router("Experiments")

_queue = UserQueue(2)
"""Limits the pooled connections of these requests, which may read many cells or cases."""


@router.get("/experiment-history")
async def list_experiment_history(
    user: CurrentUser,
    database: DatabaseDep,
    set_id: UUID | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> Page[HistoryEntry]:
    """List experiments, newest first, with their pass rates and changes from their originals.

    `set_id` selects the experiments on that set, and on any set with the same name and columns.
    """
    database = database.allow_long_transactions()
    async with _queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        return await history.list_history(db, set_id, before, limit)


@router.post("/prompt-sets/from-failures", status_code=201)
async def create_prompt_set_from_failures(
    options: FailureSetOptions, user: CurrentUser, database: DatabaseDep
) -> SetPreview:
    """Create a prompt set from an experiment's failed cases, which keep their `case_key`."""
    database = database.allow_long_transactions()
    async with _queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        return await derived_sets.create_set_from_failures(db, options)


@router.post("/prompt-sets/from-session", status_code=201)
async def create_prompt_set_from_session(
    options: SessionSetOptions, user: CurrentUser, database: DatabaseDep
) -> SetPreview:
    """Create a prompt set with one case for each prompt of a session.

    An answer that the user voted best becomes the expected answer of its prompt.
    """
    async with _queue.acquire_slot(user.id), database.open_user_transaction(user.id) as db:
        return await derived_sets.create_set_from_session(db, options)
