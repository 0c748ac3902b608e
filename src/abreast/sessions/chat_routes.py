"""Routes that change a session's chats. Each one responds with the whole session."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import Depends
from pydantic import Field

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Input
from abreast.db.pool import Connection, DatabaseDep
from abreast.live.log import LiveLogDep
from abreast.sessions import chats, copies, store
from abreast.sessions.models import ChatChange, NewChats, Session
from abreast.sessions.setup_validator import SetupValidatorDep

router = create_api_router("Chats")

SessionEdit = Callable[[Connection, Session], Awaitable[object]]


class ChatPosition(Input):
    position: int | None = Field(default=None, ge=0)
    """The index at which to insert. By default, after the last chat."""


class AddChatsRequest(ChatPosition):
    chats: NewChats


@dataclass
class _SessionEditor:
    """Applies an edit under the session's lock, then notifies the session's subscribers."""

    user: CurrentUser
    database: DatabaseDep
    live_log: LiveLogDep

    async def edit_session(
        self, session_id: UUID, apply_edit: SessionEdit, *, allow_sealed: bool = False
    ) -> Session:
        async with self.database.open_user_transaction(self.user.id) as db:
            await store.lock_session(db, session_id, allow_sealed=allow_sealed)
            await apply_edit(db, await store.get_session(db, session_id))
            session = await store.get_session(db, session_id)
        self.live_log.publish_change(session_id)
        return session

    async def edit_session_by_chat_id(
        self, chat_id: UUID, apply_edit: SessionEdit, *, allow_sealed: bool = False
    ) -> Session:
        async with self.database.open_user_transaction(self.user.id) as db:
            session_id = await chats.get_session_id(db, chat_id)
        return await self.edit_session(session_id, apply_edit, allow_sealed=allow_sealed)


SessionEditorDep = Annotated[_SessionEditor, Depends()]


@router.post("/sessions/{session_id}/chats", status_code=201)
async def add_chats(
    session_id: UUID,
    body: AddChatsRequest,
    editor: SessionEditorDep,
    setup_validator: SetupValidatorDep,
) -> Session:
    setup_validator.validate_setups(*body.chats)
    return await editor.edit_session(
        session_id, lambda db, session: chats.add_chats(db, session, body.chats, body.position)
    )


@router.patch("/sessions/{session_id}/chats")
async def update_all_chats(
    session_id: UUID,
    change: ChatChange,
    editor: SessionEditorDep,
    setup_validator: SetupValidatorDep,
) -> Session:
    """Apply one change to every chat."""
    setup_validator.validate_setups(change)
    return await editor.edit_session(
        session_id,
        lambda db, session: chats.update_chats(db, session.chats, change),
        allow_sealed=True,
    )


@router.patch("/chats/{chat_id}")
async def update_chat(
    chat_id: UUID, change: ChatChange, editor: SessionEditorDep, setup_validator: SetupValidatorDep
) -> Session:
    """Change a chat, starting with its next answer. Earlier answers keep their original set-up."""
    setup_validator.validate_setups(change)
    return await editor.edit_session_by_chat_id(
        chat_id,
        lambda db, session: chats.update_chats(db, [session.get_chat(chat_id)], change),
        allow_sealed=True,
    )


@router.post("/chats/{chat_id}/duplicate", status_code=201)
async def duplicate_chat(chat_id: UUID, editor: SessionEditorDep) -> Session:
    """Insert a copy of the chat after it, with the same set-up and history."""
    return await editor.edit_session_by_chat_id(
        chat_id, lambda db, session: copies.duplicate_chat(db, session, session.get_chat(chat_id))
    )


@router.delete("/chats/{chat_id}")
async def remove_chat(chat_id: UUID, editor: SessionEditorDep) -> Session:
    """Remove a chat. It can be restored for a day, and is then deleted with its messages."""
    return await editor.edit_session_by_chat_id(
        chat_id, lambda db, session: chats.remove_chat(db, session, session.get_chat(chat_id))
    )


@router.post("/chats/{chat_id}/restore")
async def restore_chat(
    chat_id: UUID, editor: SessionEditorDep, body: ChatPosition | None = None
) -> Session:
    """Restore a removed chat at `position`, or after the last chat by default."""
    position = body.position if body else None
    return await editor.edit_session_by_chat_id(
        chat_id, lambda db, session: chats.restore_chat(db, session, chat_id, position)
    )
