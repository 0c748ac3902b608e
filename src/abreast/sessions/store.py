"""Database access for sessions and the order of their chats."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple
from uuid import UUID, uuid4

from abreast.core import limits
from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError, SealedError
from abreast.core.schema import Page
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions.models import NewChat, NewSession, Session, SessionChange, SessionSummary

_SQL = load_queries(__file__)
PAGE_SIZE = 50


class BlindModeState(NamedTuple):
    blind: bool
    sealed_prompt_id: UUID | None


async def list_sessions(
    db: Connection, before: int | None = None, limit: int = PAGE_SIZE
) -> Page[SessionSummary]:
    rows = await db.fetch(_SQL["list_sessions"], before, limit + 1)
    return Page[SessionSummary](
        items=[SessionSummary(**row) for row in rows[:limit]],
        before=rows[limit - 1]["list_order"] if len(rows) > limit else None,
    )


async def get_session(db: Connection, session_id: UUID) -> Session:
    if row := await db.fetchrow(_SQL["get_session"], session_id):
        return Session(**row)
    raise NotFoundError("session")


async def lock_session(
    db: Connection, session_id: UUID, *, allow_sealed: bool = False
) -> BlindModeState:
    """Lock the session's row until the transaction ends, and return its blind mode state.

    Every operation that changes a session's chats or history, in any process, takes this lock
    first. Unless `allow_sealed` is set, a session with a sealed prompt raises `SealedError`, so
    that the prompt remains the last one and its answers do not change.
    """
    row = await db.fetchrow(_SQL["lock_session"], session_id)
    if row is None:
        raise NotFoundError("session")
    if row["sealed_prompt_id"] and not allow_sealed:
        raise SealedError
    return BlindModeState(*row)


async def create_session(db: Connection, new_session: NewSession) -> Session:
    session_id = await db.fetchval(
        _SQL["create_session"],
        new_session.title,
        new_session.external_session_key,
        new_session.tags,
        new_session.blind,
    )
    if session_id is None:
        raise ConflictError("Another session has this external_session_key.")
    chat_ids = await insert_chats(db, session_id, new_session.chats, count())
    await set_chat_order(db, session_id, chat_ids, new_session.master_chat_index)
    return await get_session(db, session_id)


async def update_session(db: Connection, session_id: UUID, change: SessionChange) -> Session:
    await lock_session(db, session_id, allow_sealed=True)
    session = await get_session(db, session_id)
    chat_order = current_order = [chat.id for chat in session.chats]
    if change.chat_order is not None:
        chat_order = change.chat_order
        if sorted(chat_order) != sorted(current_order):
            raise ConflictError("chat_order must list each of the session's chats once.")
    master_index = change.master_chat_index
    await set_chat_order(
        db,
        session_id,
        chat_order,
        find_master_index(session, chat_order) if master_index is None else master_index,
    )
    await db.execute(
        _SQL["update_session"], session_id, change.title, change.pinned, change.tags, change.blind
    )
    return await get_session(db, session_id)


async def delete_session(db: Connection, session_id: UUID) -> None:
    if not await db.fetchval(_SQL["delete_session"], session_id):
        raise NotFoundError("session")


async def insert_chats(
    db: Connection, session_id: UUID, chats: Sequence[NewChat], colours: Iterator[int]
) -> list[UUID]:
    """Insert `chats` and return their ids. They have no position until `set_chat_order` runs."""
    chat_ids = [uuid4() for _ in chats]
    await db.executemany(
        _SQL["insert_chat"],
        [
            (
                chat_id,
                session_id,
                chat.model_name,
                chat.context_text,
                chat.settings,
                chat.tools,
                chat.title,
                colour,
            )
            for chat_id, chat, colour in zip(chat_ids, chats, colours, strict=False)
        ],
    )
    return chat_ids


async def set_chat_order(
    db: Connection, session_id: UUID, chat_order: Sequence[UUID], master_index: int
) -> None:
    """Set the session's chat order and master index, and mark unlisted chats as removed."""
    if not 1 <= len(chat_order) <= limits.CHATS_PER_SESSION:
        raise InvalidInputError(f"A session holds 1 to {limits.CHATS_PER_SESSION} chats.")
    if master_index >= len(chat_order):
        raise InvalidInputError(
            f"master_chat_index must be below {len(chat_order)}, the number of chats."
        )
    await db.execute(_SQL["set_chat_order"], session_id, chat_order, master_index)


def find_master_index(session: Session, chat_order: Sequence[UUID]) -> int:
    """Return the index of the session's master chat in `chat_order`, or 0 if it is absent."""
    master_chat_id = session.chats[session.master_chat_index].id
    return chat_order.index(master_chat_id) if master_chat_id in chat_order else 0
