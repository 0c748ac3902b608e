"""Routes for sessions, their transcripts and their branches."""

from typing import Annotated
from uuid import UUID

from fastapi import Query

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Items, Page
from abreast.db.pool import DatabaseDep
from abreast.live.log import LiveLogDep
from abreast.sessions import branches, chats, copies, store, transcript
from abreast.sessions.models import (
    ChatTotals,
    Message,
    NewSession,
    Session,
    SessionChange,
    SessionSummary,
    TranscriptRow,
)
from abreast.sessions.setup_validator import SetupValidatorDep

router = create_api_router("Sessions")

Limit = Annotated[int, Query(ge=1, le=200)]
BeforePosition = Annotated[int | None, Query(ge=0, lt=2**31, description="A `position`")]


@router.get("/sessions")
async def list_sessions(
    user: CurrentUser,
    database: DatabaseDep,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Limit = store.PAGE_SIZE,
) -> Page[SessionSummary]:
    """List sessions: pinned ones first, then the most recently prompted."""
    async with database.open_user_transaction(user.id) as db:
        return await store.list_sessions(db, before, limit)


@router.post("/sessions", status_code=201)
async def create_session(
    new_session: NewSession,
    user: CurrentUser,
    database: DatabaseDep,
    setup_validator: SetupValidatorDep,
) -> Session:
    setup_validator.validate_setups(*new_session.chats)
    async with database.open_user_transaction(user.id) as db:
        return await store.create_session(db, new_session)


@router.get("/sessions/{session_id}")
async def get_session(session_id: UUID, user: CurrentUser, database: DatabaseDep) -> Session:
    async with database.open_user_transaction(user.id) as db:
        return await store.get_session(db, session_id)


@router.patch("/sessions/{session_id}")
async def update_session(
    session_id: UUID,
    change: SessionChange,
    user: CurrentUser,
    database: DatabaseDep,
    live_log: LiveLogDep,
) -> Session:
    async with database.open_user_transaction(user.id) as db:
        session = await store.update_session(db, session_id, change)
    live_log.publish_change(session_id)
    return session


@router.delete("/sessions/{session_id}", status_code=204)
async def delete_session(
    session_id: UUID, user: CurrentUser, database: DatabaseDep, live_log: LiveLogDep
) -> None:
    async with database.open_user_transaction(user.id) as db:
        await store.delete_session(db, session_id)
    live_log.publish_change(session_id)


@router.get("/sessions/{session_id}/rows")
async def list_rows(
    session_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    before: BeforePosition = None,
    limit: Annotated[
        int, Query(ge=1, le=transcript.MAX_ROWS_PER_PAGE)
    ] = transcript.DEFAULT_ROWS_PER_PAGE,
) -> Page[TranscriptRow]:
    """List the newest prompts with their answers, oldest first.

    The first page is extended, up to 100 rows, if that is needed to include `limit` answers of each
    chat.
    """
    async with database.open_user_transaction(user.id) as db:
        await store.get_session(db, session_id)
        return await transcript.list_rows(db, session_id, before, limit)


@router.get("/sessions/{session_id}/totals")
async def list_totals(
    session_id: UUID, user: CurrentUser, database: DatabaseDep
) -> Items[ChatTotals]:
    """List the token, cost and speed totals of each chat in the session."""
    async with database.open_user_transaction(user.id) as db:
        await store.get_session(db, session_id)
        return Items(items=await transcript.list_totals(db, session_id))


@router.get("/chats/{chat_id}/messages")
async def list_messages(
    chat_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    before: BeforePosition = None,
    limit: Limit = 40,
) -> Page[Message]:
    """List the newest messages on the chat's active branch, oldest first."""
    async with database.open_user_transaction(user.id) as db:
        page = await transcript.list_messages(db, chat_id, before, limit)
        if not page.items:
            await chats.get_session_id(db, chat_id)
        return page


@router.get("/messages/{message_id}")
async def get_message(message_id: UUID, user: CurrentUser, database: DatabaseDep) -> Message:
    """Return a message, whether or not it is on the active branch."""
    async with database.open_user_transaction(user.id) as db:
        return await transcript.get_message(db, message_id)


@router.post("/messages/{message_id}/select", status_code=204)
async def select_answer(
    message_id: UUID, user: CurrentUser, database: DatabaseDep, live_log: LiveLogDep
) -> None:
    """Activate this version of an answer, with the turns that followed it in its chat."""
    async with database.open_user_transaction(user.id) as db:
        session_id = await branches.select_answer(db, message_id)
    live_log.publish_change(session_id)


@router.post("/prompts/{prompt_id}/select", status_code=204)
async def select_prompt(
    prompt_id: UUID, user: CurrentUser, database: DatabaseDep, live_log: LiveLogDep
) -> None:
    """Activate this version of a prompt, with all the turns that followed it."""
    async with database.open_user_transaction(user.id) as db:
        session_id = await branches.select_prompt(db, prompt_id)
    live_log.publish_change(session_id)


@router.post("/prompts/{prompt_id}/fork", status_code=201)
async def fork_session(prompt_id: UUID, user: CurrentUser, database: DatabaseDep) -> Session:
    """Copy the session, up to and including this prompt and its finished answers."""
    async with database.open_user_transaction(user.id) as db:
        return await copies.fork_session(db, prompt_id)
