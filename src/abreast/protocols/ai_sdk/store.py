"""Looks up chats, turns and answers by the IDs that the AI SDK's client uses for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.generation.request_builder import PromptContent
from abreast.sessions.models import Chat
from abreast.turns.history_loader import load_prompt_files

_SQL = load_queries(__file__)


@dataclass(frozen=True)
class ActiveTurn:
    """A prompt and its answer in a chat's active history."""

    prompt_id: UUID
    prompt_content: PromptContent
    answer_id: UUID
    is_last: bool


async def find_master_chat(db: Connection, session_key: str) -> Chat | None:
    """Return the master chat of the user's session with the external key `session_key`, if any."""
    row = await db.fetchrow(_SQL["find_master_chat"], session_key)
    return Chat(**row) if row else None


async def find_turn(db: Connection, chat: Chat, message_key: str) -> ActiveTurn | None:
    """Return the active turn of `chat` whose user message has the ID `message_key`, if any."""
    if row := await db.fetchrow(_SQL["find_turn"], chat.id, chat.session_id, message_key):
        prompt_id, text, answer_id, is_last = row
        files = await load_prompt_files(db, [prompt_id])
        return ActiveTurn(prompt_id, PromptContent(text, files[prompt_id]), answer_id, is_last)
    return None


async def find_answer_id(db: Connection, chat: Chat, message_key: str) -> UUID | None:
    """Return `message_key` as a UUID if it identifies an answer in `chat`, or else None."""
    answer_id: UUID | None = await db.fetchval(_SQL["find_answer_id"], chat.id, message_key)
    return answer_id


async def find_running_answer_id(db: Connection, chat: Chat) -> UUID | None:
    answer_id: UUID | None = await db.fetchval(_SQL["find_running_answer_id"], chat.id)
    return answer_id


async def describe_prompts(
    db: Connection, prompt_ids: Sequence[UUID]
) -> dict[UUID, tuple[str, bool]]:
    """Map each of `prompt_ids` to its client-side message ID and whether it has attachments."""
    return {
        prompt_id: (key, has_files)
        for prompt_id, key, has_files in await db.fetch(_SQL["describe_prompts"], prompt_ids)
    }
