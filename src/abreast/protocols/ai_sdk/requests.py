"""Translates an AI SDK request into the corresponding turn engine call."""

from contextlib import suppress
from typing import NamedTuple
from uuid import UUID, uuid4, uuid5

from pydantic import ValidationError

from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError
from abreast.core.schema import describe_errors
from abreast.db.pool import Connection
from abreast.generation.request_builder import PromptContent
from abreast.protocols.ai_sdk import store
from abreast.protocols.ai_sdk.models import ChatRequest, ClientMessage
from abreast.sessions.attachments import save_attachment
from abreast.sessions.models import Chat, ChatChange, NewChat, NewSession
from abreast.sessions.store import create_session
from abreast.turns.engine import TurnEngine
from abreast.turns.models import NewPrompt


class AnswerLocator(NamedTuple):
    """The IDs that are needed to stream an answer."""

    session_id: UUID
    answer_id: UUID


async def submit_decisions(
    engine: TurnEngine, user_id: UUID, session_key: str, client_message: ClientMessage
) -> AnswerLocator:
    """Submit the approval decisions in `client_message`, and return the answer's locator."""
    if not (decisions := client_message.get_decisions()):
        raise InvalidInputError(
            "The request contains neither a user message nor an approval decision."
        )
    async with engine.services.database.open_user_transaction(user_id) as db:
        chat = await store.find_master_chat(db, session_key)
        if not chat or not (answer_id := await store.find_answer_id(db, chat, client_message.id)):
            raise NotFoundError("message in this chat")
    await engine.submit_decisions(user_id, answer_id, decisions)
    return AnswerLocator(chat.session_id, answer_id)


async def submit_message(engine: TurnEngine, user_id: UUID, request: ChatRequest) -> AnswerLocator:
    """Submit the user message in `request`, and return its answer's locator.

    The message may be new, an edit, a regeneration, or a duplicate of an earlier request. A
    duplicate returns the existing answer.
    """
    client_message = request.get_target_message()
    prompt_content = PromptContent(client_message.get_text(), client_message.decode_files())
    is_regeneration = request.trigger == "regenerate-message"
    is_edit = request.message_id == client_message.id
    change = request.to_chat_change()

    async with engine.services.database.open_user_transaction(user_id) as db:
        chat = await _get_or_create_master_chat(db, request.id, change)
        existing_turn = await store.find_turn(db, chat, client_message.id)
        if existing_turn and not is_regeneration:
            # An edit with unchanged content still removes the later turns from the active history.
            if existing_turn.prompt_content == prompt_content and (
                existing_turn.is_last or not is_edit
            ):
                return AnswerLocator(chat.session_id, existing_turn.answer_id)
            if not is_edit:
                raise ConflictError("That id belongs to another message.")
        prompt: NewPrompt | UUID
        if existing_turn and is_regeneration and existing_turn.prompt_content == prompt_content:
            prompt = existing_turn.prompt_id
        elif existing_turn:
            prompt = await _build_prompt(
                db, prompt_content, uuid4(), replaces=existing_turn.prompt_id
            )
        else:
            # The prompt ID is deterministic, so only one of two duplicate requests runs.
            prompt = await _build_prompt(
                db, prompt_content, uuid5(chat.session_id, client_message.id)
            )

    effective_change = change if change.model_fields_set else None
    if isinstance(prompt, UUID):
        accepted = await engine.regenerate_answers(user_id, prompt, [chat.id], effective_change)
    else:
        accepted = await engine.send_prompt(
            user_id,
            chat.session_id,
            prompt,
            target_chat_ids=[chat.id],
            external_key=client_message.id,
            chat_change=effective_change,
        )
    for answer in accepted.answers:
        if answer.chat_id == chat.id:
            return AnswerLocator(chat.session_id, answer.message_id)
    raise ConflictError("That message was answered by a chat that is no longer the master.")


async def _get_or_create_master_chat(db: Connection, session_key: str, change: ChatChange) -> Chat:
    while not (chat := await store.find_master_chat(db, session_key)):
        if change.model_name is None:
            raise InvalidInputError("A chat's first request needs model_name, as provider:model.")
        chats = [NewChat(**change.model_dump(exclude_unset=True))]
        # A conflict means that a concurrent first request has just created the session.
        with suppress(ConflictError):
            await create_session(db, NewSession(chats=chats, external_session_key=session_key))
    return chat


async def _build_prompt(
    db: Connection, prompt_content: PromptContent, prompt_id: UUID, replaces: UUID | None = None
) -> NewPrompt:
    """Save the attachments of `prompt_content`, and return a validated `NewPrompt`."""
    attachment_ids = [
        (await save_attachment(db, file.name, file.data)).id for file in prompt_content.files
    ]
    try:
        return NewPrompt(
            id=prompt_id,
            content=prompt_content.text,
            attachment_ids=attachment_ids,
            replaces=replaces,
        )
    except ValidationError as error:
        raise InvalidInputError(describe_errors(error.errors()).removeprefix(": ")) from None
