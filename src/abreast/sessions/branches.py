"""Selection of the active versions of prompts and answers.

Inactive versions are never deleted. The active branch is both displayed and sent as history.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from abreast.core.errors import ConflictError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions import store, transcript

_SQL = load_queries(__file__)


@dataclass(frozen=True)
class PromptNode:
    """A prompt in a session's tree of prompt versions."""

    id: UUID
    session_id: UUID
    position: int
    content: str
    to_all: bool
    active: bool

    def require_active(self) -> None:
        if not self.active:
            raise ConflictError(f"Prompt {self.id} is on an inactive branch. Select it first.")


def create_chat_busy_error(chat_name: str) -> ConflictError:
    return ConflictError(f"{chat_name} is answering, or waits for approval. You can stop it.")


async def find_prompt(db: Connection, prompt_id: UUID) -> PromptNode | None:
    row = await db.fetchrow(_SQL["get_prompt"], prompt_id)
    return PromptNode(**{name: row[name] for name in PromptNode.__annotations__}) if row else None


async def lock_prompt(db: Connection, prompt_id: UUID, *, allow_sealed: bool = False) -> PromptNode:
    """Lock the prompt's session, and return the prompt as read under the lock."""
    if prompt := await find_prompt(db, prompt_id):
        await store.lock_session(db, prompt.session_id, allow_sealed=allow_sealed)
        prompt = await find_prompt(db, prompt_id)
    if prompt is None:
        raise NotFoundError("prompt")
    return prompt


async def rewind_to_prompt(
    db: Connection, prompt: PromptNode, chat_ids: Sequence[UUID] | None
) -> None:
    """Deactivate the turns of `chat_ids` from `prompt` onwards.

    If `chat_ids` is None, deactivate the turns of all chats and the prompts themselves.
    """
    prompt.require_active()
    await _require_idle(db, prompt.session_id, chat_ids)
    await db.execute(_SQL["rewind_chats"], prompt.session_id, prompt.position, chat_ids)
    if chat_ids is None:
        await db.execute(_SQL["rewind_prompts"], prompt.session_id, prompt.position)


async def select_prompt(db: Connection, prompt_id: UUID) -> UUID:
    """Activate this version of a prompt and the turns that followed it. Return the session id."""
    prompt = await lock_prompt(db, prompt_id)
    if not prompt.active:
        await _require_idle(db, prompt.session_id, None)
        await db.execute(_SQL["activate_prompt"], prompt.session_id, prompt.id)
        for chat in (await store.get_session(db, prompt.session_id)).chats:
            await activate_newest_branch(db, chat.id)
    return prompt.session_id


async def select_answer(db: Connection, message_id: UUID) -> UUID:
    """Activate this version of an answer and the turns that followed it. Return the session id."""
    message = await transcript.get_message(db, message_id)
    prompt = await lock_prompt(db, message.prompt_id)
    prompt.require_active()
    (await store.get_session(db, prompt.session_id)).get_chat(message.chat_id)
    await _require_idle(db, prompt.session_id, [message.chat_id])
    await activate_newest_branch(db, message.chat_id, via_message_id=message.id)
    return prompt.session_id


async def activate_newest_branch(
    db: Connection, chat_id: UUID, via_message_id: UUID | None = None
) -> None:
    """Activate the chat's newest branch that passes through `via_message_id`.

    Only messages of active prompts are considered. `via_message_id` defaults to the last of those
    that is already active.
    """
    rows = await db.fetch(_SQL["list_candidate_messages"], chat_id)
    parent_ids = {row["id"]: row["parent_id"] for row in rows}
    via_message_id = via_message_id or next(
        (row["id"] for row in reversed(rows) if row["active"]), None
    )
    leaf_id, subtree_ids = via_message_id, {via_message_id}
    for message_id, parent_id in parent_ids.items():
        if parent_id in subtree_ids:
            subtree_ids.add(leaf_id := message_id)
    branch_ids = []
    while leaf_id:
        branch_ids.append(leaf_id)
        leaf_id = parent_ids[leaf_id]
    await db.execute(_SQL["activate_messages"], chat_id, branch_ids)


async def _require_idle(db: Connection, session_id: UUID, chat_ids: Sequence[UUID] | None) -> None:
    if chat_name := await db.fetchval(_SQL["find_busy_chat"], session_id, chat_ids):
        raise create_chat_busy_error(chat_name)
