"""HTTP routes for a judge model's opinions, and for its agreement with the user's votes."""

from typing import Annotated
from uuid import UUID

from fastapi import Query
from pydantic import AfterValidator

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.core.text import sanitize_text
from abreast.db.pool import DatabaseDep
from abreast.judge import store
from abreast.judge.agreement import RubricAgreement, list_agreements
from abreast.judge.models import JudgeState, NewOpinions, Opinion, OpinionEstimate
from abreast.judge.worker import OpinionWorkerDep
from abreast.live.log import LiveLogDep
from abreast.sessions.store import get_session

router = create_api_router("Opinions")


@router.post("/opinions", status_code=202)
async def request_opinions(
    new_opinions: NewOpinions, user: CurrentUser, opinion_worker: OpinionWorkerDep
) -> OpinionEstimate:
    """Queue a verdict, comparison or merge of the answers to each selected prompt.

    The server generates the opinions in the background. The response estimates the workload.
    """
    return await opinion_worker.request_opinions(user.id, new_opinions)


@router.get("/sessions/{session_id}/opinions")
async def list_opinions(
    session_id: UUID, user: CurrentUser, database: DatabaseDep
) -> Items[Opinion]:
    """List the session's opinions, oldest first.

    The session's subscribers receive a `changed` event when an opinion finishes.
    """
    async with database.open_user_transaction(user.id) as db:
        await get_session(db, session_id)
        return Items(items=await store.list_opinions(db, session_id))


@router.delete("/opinions/{opinion_id}", status_code=204)
async def delete_opinion(
    opinion_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    opinion_worker: OpinionWorkerDep,
    live: LiveLogDep,
) -> None:
    """Delete an opinion. A pending one is cancelled, and a verdict is removed from the ranking."""
    async with database.open_user_transaction(user.id) as db:
        session_id = await store.delete_opinion(db, opinion_id)
    opinion_worker.notify_changed()
    if session_id:
        live.publish_change(session_id)


@router.post("/opinions/stop", status_code=204)
async def stop_opinions(
    user: CurrentUser, database: DatabaseDep, opinion_worker: OpinionWorkerDep
) -> None:
    """Cancel and delete all of the user's pending opinions."""
    async with database.open_user_transaction(user.id) as db:
        await store.delete_pending_opinions(db)
    opinion_worker.notify_changed()


@router.get("/judge")
async def get_judge_state(user: CurrentUser, database: DatabaseDep) -> JudgeState:
    """Return the user's most recent judge model and rubric, and the number of pending opinions."""
    async with database.open_user_transaction(user.id) as db:
        return await store.get_judge_state(db)


@router.get("/judge/agreement")
async def list_agreement(
    user: CurrentUser,
    database: DatabaseDep,
    rubric: Annotated[
        Annotated[str, AfterValidator(sanitize_text)] | None,
        Query(description="The ID or text of a rubric. The default is each judge's latest."),
    ] = None,
) -> Items[RubricAgreement]:
    """List each judge model's agreement with the user's votes, under one rubric."""
    async with database.open_user_transaction(user.id) as db:
        return Items(items=await list_agreements(db, rubric))
