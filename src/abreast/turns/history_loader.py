"""Incremental loading of a chat's history, newest first, as far as a request can include it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID
from weakref import WeakValueDictionary

from abreast.core.errors import NotFoundError
from abreast.db.pool import Connection, Database
from abreast.generation.reply import ModelReply
from abreast.generation.request_builder import (
    HistoryTurn,
    PromptContent,
    PromptFile,
    RequestBuilder,
)
from abreast.tools.models import ToolInvocation

# The first read covers most chats. Each later read is four times as large as the previous one.
INITIAL_READ_BYTES = 100_000
_SELECT_FILES_SQL = """
select p.prompt_id, a.id, a.name, a.media_type, case when length(a.data) < 100000 then a.data end
from prompt_attachments p join attachments a on a.id = p.attachment_id
where p.prompt_id = any($1::uuid[]) order by p.position
"""
# Each chat loads its own history, but all chats share one in-memory copy of a large file or
# prompt.
_large_file_cache: WeakValueDictionary[UUID, PromptFile] = WeakValueDictionary()
_large_prompt_cache: WeakValueDictionary[tuple[UUID, datetime], PromptContent] = (
    WeakValueDictionary()
)
_cache_locks: WeakValueDictionary[UUID, asyncio.Lock] = WeakValueDictionary()


class HistoryRow(NamedTuple):
    """A row of `abreast.history_up_to`."""

    id: UUID
    parent_id: UUID | None
    prompt_id: UUID
    turn_number: int
    status: str
    content: str | None
    """None for a large prompt, which is loaded once for all chats."""
    replay: str | None
    tool_calls: list[dict[str, Any]] | None
    steps_end_offset: int | None
    model_name: str | None
    has_files: bool


@dataclass
class HistoryLoader:
    """The loaded part of a chat's history, and a cursor for loading older turns."""

    turns: list[HistoryTurn]
    """The turns loaded so far, oldest first."""
    next_message_id: UUID | None
    """The message that precedes `turns`. History is immutable, so it can be loaded later."""

    async def load_turns(
        self, database: Database, user_id: UUID, request_builder: RequestBuilder
    ) -> list[HistoryTurn]:
        """Load at least as much history as `request_builder` can fit, and return it."""
        max_bytes = INITIAL_READ_BYTES
        while self.next_message_id and request_builder.can_fit_more_history(self.turns):
            max_bytes *= 4
            _, older_history = await database.run_with_retry(
                user_id, partial(load_history, newest_id=self.next_message_id, max_bytes=max_bytes)
            )
            self.turns, self.next_message_id = (
                older_history.turns + self.turns,
                older_history.next_message_id,
            )
        return self.turns


async def load_history(
    db: Connection, newest_id: UUID, max_bytes: int = INITIAL_READ_BYTES
) -> tuple[list[HistoryRow], HistoryLoader]:
    """Load about `max_bytes` of the branch that ends at `newest_id`.

    Returns the rows, newest first, and a loader that holds them as turns.
    """
    rows = await db.fetch("select * from abreast.history_up_to($1, null, $2)", newest_id, max_bytes)
    history_rows = [HistoryRow(*row) for row in rows]
    [history_loader] = await create_history_loaders(db, [history_rows])
    return history_rows, history_loader


async def create_history_loaders(
    db: Connection, histories: Sequence[Sequence[HistoryRow]]
) -> list[HistoryLoader]:
    """Create a loader for each list of rows in `histories`, loading the attached files."""
    files_by_prompt_id = await load_prompt_files(
        db, (row.prompt_id for history_rows in histories for row in history_rows if row.has_files)
    )
    prompts_by_id: dict[UUID, PromptContent] = {}
    for row in (row for history_rows in histories for row in history_rows[1::2]):
        if row.prompt_id not in prompts_by_id:
            files = files_by_prompt_id.get(row.prompt_id, ())
            prompts_by_id[row.prompt_id] = (
                await _load_large_prompt(db, row.prompt_id, files)
                if row.content is None
                else PromptContent(row.content, files)
            )
    return [
        HistoryLoader(
            _group_into_turns(history_rows, prompts_by_id),
            history_rows[-1].parent_id if history_rows else None,
        )
        for history_rows in histories
    ]


async def load_prompt_files(
    db: Connection, prompt_ids: Iterable[UUID]
) -> dict[UUID, list[PromptFile]]:
    """Return the attached files of `prompt_ids`, keyed by prompt id."""
    files_by_prompt_id = defaultdict(list)
    if unique_prompt_ids := list(set(prompt_ids)):
        for prompt_id, attachment_id, name, media_type, data in await db.fetch(
            _SELECT_FILES_SQL, unique_prompt_ids
        ):
            file = (
                PromptFile(name, media_type, data)
                if data
                else await _load_large_file(db, attachment_id)
            )
            files_by_prompt_id[prompt_id].append(file)
    return files_by_prompt_id


async def _load_large_file(db: Connection, attachment_id: UUID) -> PromptFile:
    """Load an attachment through the shared cache.

    The cache bypasses row-level security, so the caller must have verified that the user owns
    `attachment_id`.
    """
    async with _cache_locks.setdefault(attachment_id, asyncio.Lock()):
        if file := _large_file_cache.get(attachment_id):
            return file
        row = await db.fetchrow(
            "select name, media_type, data from attachments where id = $1", attachment_id
        )
        if row is None:
            raise NotFoundError("attachment")
        file = _large_file_cache[attachment_id] = PromptFile(*row)
        return file


async def _load_large_prompt(
    db: Connection, prompt_id: UUID, files: Sequence[PromptFile]
) -> PromptContent:
    """Load a prompt through the shared cache.

    The key includes `created_at`, because a client can reuse the id of a deleted prompt.
    """
    async with _cache_locks.setdefault(prompt_id, asyncio.Lock()):
        created_at = await db.fetchval(
            "select created_at from session_prompts where id = $1", prompt_id
        )
        if prompt := _large_prompt_cache.get((prompt_id, created_at)):
            return prompt
        text = await db.fetchval("select content from session_prompts where id = $1", prompt_id)
        if text is None:
            raise NotFoundError("prompt")
        prompt = _large_prompt_cache[prompt_id, created_at] = PromptContent(text, files)
        return prompt


def _group_into_turns(
    rows_newest_first: Sequence[HistoryRow], prompts_by_id: Mapping[UUID, PromptContent]
) -> list[HistoryTurn]:
    return [
        HistoryTurn(
            prompts_by_id[prompt_row.prompt_id],
            ModelReply.from_saved_message(
                answer_row.content or "",
                answer_row.replay,
                [ToolInvocation(**call) for call in answer_row.tool_calls or ()],
                answer_row.steps_end_offset,
            ),
            answer_row.model_name,
        )
        for prompt_row, answer_row in zip(
            rows_newest_first[::-2], rows_newest_first[-2::-2], strict=True
        )
    ]
