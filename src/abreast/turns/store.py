"""Database access for turns: loading their history, and saving their messages and steps."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID, uuid4, uuid5

import asyncpg
from pydantic_ai.messages import ModelResponse

from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.generation.models import Setup
from abreast.generation.reply import load_replay
from abreast.generation.request_builder import PromptContent, PromptFile
from abreast.sessions import branches
from abreast.sessions.models import OPEN_STATUSES, Chat, Message
from abreast.turns.draft import AnswerDraft
from abreast.turns.history_loader import (
    INITIAL_READ_BYTES,
    HistoryLoader,
    HistoryRow,
    create_history_loaders,
    load_history,
)
from abreast.turns.models import AnswerRef

_SQL = load_queries(__file__)
_LARGE_SYSTEM_PROMPT_CHARACTERS = 200_000
_MAX_TITLE_LENGTH = 60


@dataclass(frozen=True)
class Turn:
    """A chat's turn: its set-up, its preceding history and its position in the message tree."""

    chat_id: UUID
    setup: Setup
    history_loader: HistoryLoader
    number: int
    position: int
    parent_id: UUID | None
    answer_id: UUID = field(default_factory=uuid4)
    resume_state: tuple[Message, list[ModelResponse]] | None = None
    """The saved answer and its responses, if the turn resumes after a wait for approval."""


@dataclass(frozen=True)
class PromptContext:
    """A prompt that is about to be answered, with the data that all of its turns share."""

    user_id: UUID
    session_id: UUID
    prompt_id: UUID
    prompt_content: PromptContent
    to_all: bool | None = None
    """Whether a new prompt is addressed to all chats. None if the prompt is already saved."""
    attachment_ids: Sequence[UUID] = ()
    external_key: str | None = None
    sealed: bool = False
    """True for a background prompt, which must leave quota for the user's interactive prompts."""


def get_event_channel(session_id: UUID, *, sealed: bool) -> UUID:
    """Return the live channel for an answer's events.

    Sealed answers use a separate channel, so that the session's subscribers do not receive them.
    """
    return uuid5(session_id, "sealed") if sealed else session_id


async def prepare_next_turns(
    db: Connection, session_id: UUID, chat_ids: Sequence[UUID] | None
) -> list[Turn]:
    """Return the next turn of each chat in `chat_ids`, or of each unmuted chat if it is None.

    Raises `ConflictError` if one of the chats has a streaming or waiting answer.
    """
    rows = await db.fetch(_SQL["list_chats_with_history"], session_id, chat_ids, INITIAL_READ_BYTES)
    if chat_ids is not None and len(rows) < len(set(chat_ids)):
        raise NotFoundError("chat in this session")
    if not rows:
        raise InvalidInputError("Every chat is muted. Unmute one, or name it in chat_ids.")
    histories = [[HistoryRow(*message) for message in row["history"]] for row in rows]
    turns = []
    for row, history_rows, history_loader in zip(
        rows, histories, await create_history_loaders(db, histories), strict=True
    ):
        chat = Chat(**row)
        last_message = history_rows[0] if history_rows else None
        if last_message and last_message.status in OPEN_STATUSES:
            raise branches.create_chat_busy_error(chat.title or chat.model_name)
        turns.append(
            Turn(
                chat_id=chat.id,
                setup=chat.get_setup(),
                history_loader=history_loader,
                number=last_message.turn_number + 1 if last_message else 0,
                position=row["next_position"],
                parent_id=last_message.id if last_message else None,
            )
        )
    return turns


async def load_saved_turn(db: Connection, answer: Message) -> tuple[PromptContent, Turn]:
    """Return the prompt content and the turn of a saved `answer`, which may be on any branch."""
    if answer.setup_id is None:
        raise InvalidInputError(f"Message {answer.id} is not an answer.")
    [setup_row] = await db.fetch(_SQL["get_setup"], answer.setup_id)
    (answer_row, prompt_row, *_), history_loader = await load_history(db, answer.id)
    current_turn = history_loader.turns.pop()
    return current_turn.prompt_content, Turn(
        chat_id=answer.chat_id,
        setup=Setup(**setup_row),
        history_loader=history_loader,
        number=answer_row.turn_number,
        position=answer.position - 1,
        parent_id=prompt_row.parent_id,
        answer_id=answer.id,
        resume_state=(answer, load_replay(answer_row.replay)),
    )


async def load_attachment_files(db: Connection, attachment_ids: Sequence[UUID]) -> list[PromptFile]:
    rows = await db.fetch(_SQL["list_attachment_files"], attachment_ids) if attachment_ids else []
    if len(rows) < len(attachment_ids):
        raise NotFoundError("attachment")
    return [PromptFile(*row) for row in rows]


async def save_turns(
    db: Connection,
    prompt_context: PromptContext,
    turns: Sequence[Turn],
    runner_name: str,
    lease: timedelta,
) -> None:
    """Insert the prompt if it is new, and each turn's user message and leased empty answer."""
    setup_ids = []
    for turn in turns:
        setup_ids.append(turn.setup.compute_id(prompt_context.user_id))
        if len(turn.setup.context_text) > _LARGE_SYSTEM_PROMPT_CHARACTERS:
            await asyncio.sleep(0)  # Hashing it for all chats at once would stall the event loop.
    turn_records = [
        {
            "chat_id": turn.chat_id,
            "question_id": uuid4(),
            "answer_id": turn.answer_id,
            "setup_id": setup_id,
            "parent_id": turn.parent_id,
            "position": turn.position,
            "number": turn.number,
        }
        for turn, setup_id in zip(turns, setup_ids, strict=True)
    ]
    try:
        await db.execute(
            _SQL["save_turns"],
            *(
                prompt_context.session_id,
                prompt_context.prompt_id,
                prompt_context.prompt_content.text,
                prompt_context.to_all,
            ),
            *(
                prompt_context.attachment_ids,
                _derive_title(prompt_context.prompt_content),
                turn_records,
                runner_name,
                lease,
            ),
            prompt_context.external_key,
        )
    except asyncpg.UniqueViolationError as error:
        raise ConflictError(
            f"The id {prompt_context.prompt_id} belongs to another prompt."
        ) from error


async def seal_prompt(db: Connection, prompt_context: PromptContext) -> None:
    """Mark the prompt as its session's sealed prompt, whose answers are hidden until the vote."""
    await db.execute(_SQL["seal_prompt"], prompt_context.session_id, prompt_context.prompt_id)


def _derive_title(prompt_content: PromptContent) -> str:
    words = prompt_content.text.split(maxsplit=_MAX_TITLE_LENGTH)[:_MAX_TITLE_LENGTH]
    title = " ".join(words) or prompt_content.files[0].name
    if len(title) <= _MAX_TITLE_LENGTH:
        return title
    break_index = title.rfind(" ", _MAX_TITLE_LENGTH // 2, _MAX_TITLE_LENGTH)
    return title[: break_index if break_index > 0 else _MAX_TITLE_LENGTH] + "…"


async def save_steps(db: Connection, draft: AnswerDraft) -> None:
    await db.execute(_SQL["save_steps"], *draft.get_column_values())


async def get_first_answer_refs(db: Connection, prompt_id: UUID) -> list[AnswerRef]:
    """Return each chat's first answer to `prompt_id`, in chat order."""
    return [AnswerRef(**row) for row in await db.fetch(_SQL["list_first_answers"], prompt_id)]


async def request_stop(db: Connection, session_id: UUID, chat_ids: Sequence[UUID]) -> list[UUID]:
    """Flag the streaming answers of `chat_ids` to stop, and return their message ids.

    Another process detects the flag when it next saves its answers' progress.
    """
    return [row[0] for row in await db.fetch(_SQL["request_stop"], session_id, chat_ids)]


async def is_any_streaming(db: Connection, message_ids: Iterable[UUID]) -> bool:
    return bool(await db.fetchval(_SQL["is_any_streaming"], list(message_ids)))


async def find_next_missed_prompt(db: Connection, session_id: UUID, chat_id: UUID) -> UUID | None:
    """Return the id of the earliest active prompt that the chat has missed, or None."""
    prompt_id: UUID | None = await db.fetchval(_SQL["find_next_missed_prompt"], session_id, chat_id)
    return prompt_id
