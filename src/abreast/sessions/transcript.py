"""Queries for the prompts, messages and totals of a session's transcript."""

from collections import defaultdict
from uuid import UUID

from abreast.core.errors import NotFoundError
from abreast.core.schema import Page
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.sessions.models import ChatTotals, Message, Prompt, TranscriptRow

_SQL = load_queries(__file__)
DEFAULT_ROWS_PER_PAGE = 20
MAX_ROWS_PER_PAGE = 100


async def list_messages(
    db: Connection, chat_id: UUID, before: int | None, limit: int
) -> Page[Message]:
    """Return the chat's newest active messages before position `before`, oldest first."""
    rows = await db.fetch(_SQL["list_messages"], chat_id, before, limit + 1)
    messages = [Message(**row) for row in reversed(rows[:limit])]
    return Page[Message](items=messages, before=messages[0].position if rows[limit:] else None)


async def get_message(db: Connection, message_id: UUID) -> Message:
    if row := await db.fetchrow(_SQL["get_message"], message_id):
        return Message(**row)
    raise NotFoundError("message")


async def list_rows(
    db: Connection, session_id: UUID, before: int | None = None, limit: int = DEFAULT_ROWS_PER_PAGE
) -> Page[TranscriptRow]:
    """Return the newest active prompts before position `before` with their answers, oldest first.

    The first page is extended, up to `MAX_ROWS_PER_PAGE`, to include `limit` answers of each chat.
    """
    prompts = await db.fetch(_SQL["list_prompts"], session_id, before, limit, MAX_ROWS_PER_PAGE)
    answers_by_prompt_id = defaultdict(list)
    for answer in await db.fetch(_SQL["list_answers"], [prompt["id"] for prompt in prompts]):
        answers_by_prompt_id[answer["prompt_id"]].append(Message(**answer))
    return Page[TranscriptRow](
        items=[
            TranscriptRow(prompt=Prompt(**prompt), answers=answers_by_prompt_id[prompt["id"]])
            for prompt in prompts
        ],
        before=prompts[0]["position"] if prompts and prompts[0]["parent_id"] else None,
    )


async def list_totals(db: Connection, session_id: UUID) -> list[ChatTotals]:
    return [ChatTotals(**row) for row in await db.fetch(_SQL["list_totals"], session_id)]
