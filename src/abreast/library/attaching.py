"""Copies items into chats' system prompts, so that editing an item later changes no comparison."""

from collections.abc import Sequence
from uuid import UUID

from abreast.core import limits
from abreast.core.errors import NotFoundError, TooLargeError
from abreast.db.pool import Connection
from abreast.library.items import get_item
from abreast.library.questions import is_question, prepend_question


async def attach_items(
    db: Connection, session_id: UUID, item_ids: Sequence[UUID], chat_ids: Sequence[UUID] | None
) -> None:
    """Append each item's content to the system prompts of `chat_ids`, or of all chats if None."""
    if not await db.fetch("select from sessions where id = $1 for no key update", session_id):
        raise NotFoundError("session")
    rows = await db.fetch(
        "select id, context_text from chats where session_id = $1 and position is not null",
        session_id,
    )
    system_prompts = {row["id"]: row["context_text"] for row in rows}
    if chat_ids is not None:
        if not system_prompts.keys() >= set(chat_ids):
            raise NotFoundError("chat in this session")
        system_prompts = {chat_id: system_prompts[chat_id] for chat_id in chat_ids}
    texts = await append_items(db, list(system_prompts.values()), item_ids)
    await db.executemany(
        "update chats set context_text = $2 where id = $1", zip(system_prompts, texts, strict=True)
    )


async def append_items(
    db: Connection, system_prompts: list[str], item_ids: Sequence[UUID]
) -> list[str]:
    """Return each of `system_prompts` with the content of the items appended."""
    for item_id in item_ids:
        item = await get_item(db, item_id)
        content = item.content
        if item.source and is_question(item.title):
            content = prepend_question(item.title, content)
        system_prompts = [_append_item_content(prompt, content) for prompt in system_prompts]
    return system_prompts


def _append_item_content(system_prompt: str, content: str) -> str:
    """Return `system_prompt` with `content` appended, unless it has it as whole paragraphs."""
    if f"\n\n{content.strip()}\n\n" in f"\n\n{system_prompt.strip()}\n\n":
        return system_prompt
    combined_prompt = (
        f"{system_prompt.rstrip()}\n\n{content.strip()}" if system_prompt.strip() else content
    )
    if len(combined_prompt.encode()) > limits.PROMPT_BYTES:
        raise TooLargeError(
            f"The system prompt would be too long. {limits.PROMPT_TOO_LARGE_MESSAGE}"
        )
    return combined_prompt
