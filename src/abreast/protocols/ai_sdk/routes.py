"""The routes that `useChat` calls.

Each operates on the master chat of the session whose `external_session_key` is the client's chat
ID.
"""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Query, Response
from pydantic import AfterValidator

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Page
from abreast.core.text import sanitize_text
from abreast.db.pool import DatabaseDep
from abreast.generation.models import Title
from abreast.live.sse import EventStreamResponse
from abreast.protocols.ai_sdk import chunks, history, requests, store
from abreast.protocols.ai_sdk.models import ChatRequest, ClientMessage, UIMessage
from abreast.sessions.models import Chat
from abreast.sessions.routes import BeforePosition
from abreast.sessions.setup_validator import SetupValidatorDep
from abreast.turns import streams
from abreast.turns.engine import TurnEngine, TurnEngineDep

router = create_api_router("AI SDK")

_NO_RUNNING_ANSWER_RESPONSES: dict[int | str, dict[str, Any]] = {
    204: {"description": "No answer is running"}
}


async def _find_master_chat(
    key: Annotated[Title, AfterValidator(sanitize_text)], user: CurrentUser, database: DatabaseDep
) -> Chat | None:
    async with database.open_user_transaction(user.id) as db:
        return await store.find_master_chat(db, key)


# None is not an error, because a client queries its chat before it sends the first message.
MasterChatDep = Annotated[Chat | None, Depends(_find_master_chat)]


@router.post("/chat", response_class=EventStreamResponse)
async def stream_ui_message(
    request: ChatRequest,
    user: CurrentUser,
    engine: TurnEngineDep,
    setup_validator: SetupValidatorDep,
) -> EventStreamResponse:
    """Accept a user message or approval decisions, and respond with the UI message stream."""
    client_message = request.get_target_message()
    if client_message.role == "user":
        setup_validator.validate_setups(request.to_chat_change())
        return _create_stream_response(
            engine, user.id, await requests.submit_message(engine, user.id, request)
        )
    return _create_stream_response(
        engine,
        user.id,
        await requests.submit_decisions(engine, user.id, request.id, client_message),
        client_message,
    )


@router.get(
    "/chat/{key:path}/stream",
    response_class=EventStreamResponse,
    responses=_NO_RUNNING_ANSWER_RESPONSES,
)
async def resume_ui_message(
    chat: MasterChatDep, user: CurrentUser, database: DatabaseDep, engine: TurnEngineDep
) -> Response:
    """Stream the running answer from its start, or respond with 204 if there is none."""
    async with database.open_user_transaction(user.id) as db:
        if not chat or not (answer_id := await store.find_running_answer_id(db, chat)):
            return Response(status_code=204)
    return _create_stream_response(
        engine, user.id, requests.AnswerLocator(chat.session_id, answer_id)
    )


@router.get("/chat/{key:path}/messages")
async def list_ui_messages(
    chat: MasterChatDep,
    user: CurrentUser,
    database: DatabaseDep,
    before: BeforePosition = None,
    limit: Annotated[int, Query(ge=1, le=100, description="The number of turns")] = 100,
) -> Page[UIMessage]:
    """List the newest turns as UI messages, oldest first."""
    if chat is None:
        return Page[UIMessage](items=[], before=None)
    async with database.open_user_transaction(user.id) as db:
        return await history.list_turns(db, chat.id, before, limit)


@router.post("/chat/{key:path}/stop", status_code=204)
async def stop_ui_message(chat: MasterChatDep, user: CurrentUser, engine: TurnEngineDep) -> None:
    """Stop the answer that is running or waiting for approval. Closing its stream does not."""
    if chat:
        await engine.stop_chats(user.id, chat.session_id, [chat.id])


def _create_stream_response(
    engine: TurnEngine,
    user_id: UUID,
    answer_locator: requests.AnswerLocator,
    client_message: ClientMessage | None = None,
) -> EventStreamResponse:
    live, database = engine.services.live_log, engine.services.database
    events = streams.stream_answer_events(
        live, database, user_id, answer_locator.session_id, [answer_locator.answer_id]
    )
    response = EventStreamResponse(chunks.stream_frames(events, client_message))
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response
