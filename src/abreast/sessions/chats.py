"""Operations that add, update, remove and restore the chats of a session."""

from collections.abc import Iterator, Sequence
from itertools import count
from uuid import UUID

from abreast.core.errors import NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions import branches, store
from abreast.sessions.models import Chat, ChatChange, NewChat, Session

_SQL = load_queries(__file__)


async def get_session_id(db: Connection, chat_id: UUID) -> UUID:
    session_id: UUID | None = await db.fetchval(_SQL["get_session_id"], chat_id)
    if session_id is None:
        raise NotFoundError("chat")
    return session_id


async def add_chats(
    db: Connection, session: Session, chats: Sequence[NewChat], position: int | None
) -> list[UUID]:
    """Insert `chats` at `position`, or at the end if it is None, and return their ids."""
    chat_ids = await store.insert_chats(db, session.id, chats, _iter_unused_colours(session))
    await _insert_into_chat_order(db, session, chat_ids, position)
    return chat_ids


async def update_chats(db: Connection, chats: Sequence[Chat], change: ChatChange) -> None:
    fields = change.model_dump(exclude_none=True, exclude={"settings"})
    if "title" in change.model_fields_set:
        fields["title"] = change.title
    settings = change.settings.model_dump(exclude_unset=True) if change.settings else {}
    updated_chats = [
        chat.model_copy(update=fields | {"settings": chat.settings.model_copy(update=settings)})
        for chat in chats
    ]
    await db.executemany(
        _SQL["update_chat"],
        [
            (
                updated_chat.id,
                updated_chat.model_name,
                updated_chat.context_text,
                updated_chat.settings,
                updated_chat.tools,
                updated_chat.title,
                updated_chat.muted,
                updated_chat.width,
            )
            for updated_chat in updated_chats
        ],
    )


async def remove_chat(db: Connection, session: Session, chat: Chat) -> None:
    """Mark `chat` as removed, and stop its streaming or waiting answer."""
    chat_order = [other_chat.id for other_chat in session.chats if other_chat.id != chat.id]
    await store.set_chat_order(
        db, session.id, chat_order, store.find_master_index(session, chat_order)
    )
    await db.execute(_SQL["stop_answer"], chat.id)


async def restore_chat(
    db: Connection, session: Session, chat_id: UUID, position: int | None
) -> None:
    """Restore a removed chat at `position`, with a new colour if its own is now in use."""
    if any(chat.id == chat_id for chat in session.chats):
        return
    await _insert_into_chat_order(db, session, [chat_id], position)
    used_colours = [chat.colour for chat in session.chats]
    await db.execute(
        _SQL["assign_unused_colour"], chat_id, used_colours, next(_iter_unused_colours(session))
    )
    # The session's active branch may have changed since the chat was removed.
    await branches.activate_newest_branch(db, chat_id)


async def _insert_into_chat_order(
    db: Connection, session: Session, chat_ids: list[UUID], position: int | None
) -> None:
    chat_order = [chat.id for chat in session.chats]
    insert_index = len(chat_order) if position is None else position
    chat_order[insert_index:insert_index] = chat_ids
    await store.set_chat_order(
        db, session.id, chat_order, store.find_master_index(session, chat_order)
    )


def _iter_unused_colours(session: Session) -> Iterator[int]:
    used_colours = {chat.colour for chat in session.chats}
    return (colour for colour in count() if colour not in used_colours)
