"""Forking of sessions and duplication of chats. Both copy only the active branch."""

from uuid import UUID

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions import branches, chats, store
from abreast.sessions.models import Chat, NewChat, NewSession, Session

_SQL = load_queries(__file__)


async def fork_session(db: Connection, prompt_id: UUID) -> Session:
    """Copy a session up to and including `prompt_id`, and return the copy."""
    prompt = await branches.lock_prompt(db, prompt_id)
    prompt.require_active()
    source = await store.get_session(db, prompt.session_id)
    fork = await store.create_session(
        db,
        NewSession(
            title=f"{source.title[:190]} (fork)",
            chats=[_to_new_chat(chat) for chat in source.chats],
            master_chat_index=source.master_chat_index,
            tags=source.tags,
            blind=source.blind,
        ),
    )
    await db.execute(_SQL["copy_prompts"], source.id, fork.id, prompt.position)
    for original, copy in zip(source.chats, fork.chats, strict=True):
        await db.execute(_SQL["copy_display_settings"], original.id, copy.id)
        await db.execute(_SQL["copy_turns"], original.id, copy.id, fork.id, prompt.position)
    return await store.get_session(db, fork.id)


async def duplicate_chat(db: Connection, session: Session, chat: Chat) -> None:
    """Insert a copy of `chat` after it, with its set-up and its finished turns."""
    [copy_id] = await chats.add_chats(db, session, [_to_new_chat(chat)], chat.position + 1)
    await db.execute(_SQL["copy_turns"], chat.id, copy_id, None, None)


def _to_new_chat(chat: Chat) -> NewChat:
    return NewChat(**dict(chat.get_setup()), title=chat.title)
