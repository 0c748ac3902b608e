"""Routes that send prompts, and that stream, stop and inspect their answers."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Header, Query, Request, Response

from abreast.auth.users import CurrentUser
from abreast.core.routing import create_api_router
from abreast.core.schema import Items, Output
from abreast.db.pool import DatabaseDep
from abreast.live.events import ChangedEvent
from abreast.live.log import LiveLogDep
from abreast.live.sse import EventStreamResponse
from abreast.sessions.store import get_session
from abreast.sessions.transcript import get_message
from abreast.turns import inspection, streams
from abreast.turns.engine import TurnEngineDep
from abreast.turns.models import (
    AcceptedPrompt,
    AnswerRef,
    ApprovalDecision,
    ChatSelection,
    DeltaEvent,
    DoneEvent,
    NewPrompt,
    PhaseEvent,
    RequestInspection,
    StartEvent,
    StepEvent,
    ToolEvent,
)

router = create_api_router("Turns")


class EventData(Output):
    """The data of each server-sent event, keyed by event name."""

    start: StartEvent
    phase: PhaseEvent
    text: DeltaEvent
    reasoning: DeltaEvent
    step: StepEvent
    tool: ToolEvent
    done: DoneEvent
    changed: ChangedEvent


_EVENT_STREAM_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": EventData, "description": "Server-sent events, as `text/event-stream`"}
}
LastEventId = Annotated[str | None, Header(max_length=4000)]


@router.post(
    "/sessions/{session_id}/prompts",
    status_code=202,
    response_model=AcceptedPrompt,
    responses=_EVENT_STREAM_RESPONSES,
)
async def send_prompt(
    session_id: UUID,
    prompt: NewPrompt,
    request: Request,
    user: CurrentUser,
    engine: TurnEngineDep,
    live_log: LiveLogDep,
    database: DatabaseDep,
) -> AcceptedPrompt | Response:
    """Send a prompt to the session's chats.

    With `Accept: text/event-stream`, the response streams this prompt's events until its answers
    end. If any target chat is still answering, the status is 409 and no chat receives the prompt.
    """
    accepts_event_stream = EventStreamResponse.media_type in request.headers.get("accept", "")
    accepted_prompt = await engine.send_prompt(
        user.id, session_id, prompt, allow_sealing=not accepts_event_stream
    )
    if accepts_event_stream:
        return EventStreamResponse(
            streams.stream_prompt_frames(live_log, database, user.id, accepted_prompt)
        )
    return accepted_prompt


@router.post("/prompts/{prompt_id}/answers", status_code=202)
async def regenerate_answers(
    prompt_id: UUID,
    user: CurrentUser,
    engine: TurnEngineDep,
    selection: ChatSelection | None = None,
) -> AcceptedPrompt:
    """Retry or regenerate answers. A chat's earlier answer and later turns remain a version."""
    return await engine.regenerate_answers(
        user.id, prompt_id, selection.chat_ids if selection else None
    )


@router.post("/chats/{chat_id}/catch-up", status_code=202, response_class=Response)
async def answer_missed_prompts(chat_id: UUID, user: CurrentUser, engine: TurnEngineDep) -> None:
    """Answer the session's prompts in this chat, in order, from the first one that it missed."""
    await engine.answer_missed_prompts(user.id, chat_id)


@router.post("/messages/{message_id}/approvals", status_code=202)
async def submit_approval(
    message_id: UUID,
    decision: ApprovalDecision,
    user: CurrentUser,
    engine: TurnEngineDep,
    database: DatabaseDep,
) -> Items[AnswerRef]:
    """Approve or deny a waiting call, and the identical calls in other answers to its prompt.

    The response lists the answers that resume. Their events are sent again from `start`.
    """
    async with database.open_user_transaction(user.id) as db:
        # Reject a sealed message here, because the engine's transactions can read it.
        await get_message(db, message_id)
    return Items(items=await engine.submit_decisions(user.id, message_id, [decision]))


@router.post("/sessions/{session_id}/stop", status_code=204)
async def stop_chats(
    session_id: UUID,
    user: CurrentUser,
    engine: TurnEngineDep,
    selection: ChatSelection | None = None,
) -> None:
    """Stop the running and waiting answers of the selected chats."""
    await engine.stop_chats(user.id, session_id, selection.chat_ids if selection else None)


@router.get(
    "/sessions/{session_id}/events",
    response_class=EventStreamResponse,
    responses=_EVENT_STREAM_RESPONSES,
)
async def stream_session_events(
    session_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    live_log: LiveLogDep,
    last_event_id: LastEventId = None,
) -> EventStreamResponse:
    """Stream the events of all chats in the session.

    Running answers are replayed from their start, or from `Last-Event-ID` if it is given.
    """
    async with database.open_user_transaction(user.id) as db:
        await get_session(db, session_id)
    return EventStreamResponse(streams.stream_session_frames(live_log, [session_id], last_event_id))


@router.get("/events", response_class=EventStreamResponse, responses=_EVENT_STREAM_RESPONSES)
async def stream_multi_session_events(
    session: Annotated[list[UUID], Query(max_length=100)],
    user: CurrentUser,
    database: DatabaseDep,
    live_log: LiveLogDep,
    last_event_id: LastEventId = None,
) -> EventStreamResponse:
    """Stream the events of several sessions, so that a browser's tabs can share one connection.

    Sessions that do not exist are ignored.
    """
    async with database.open_user_transaction(user.id) as db:
        rows = await db.fetch("select id from sessions where id = any($1::uuid[])", session)
    return EventStreamResponse(
        streams.stream_session_frames(live_log, [row["id"] for row in rows], last_event_id)
    )


@router.get("/messages/{message_id}/request")
async def inspect_request(
    message_id: UUID,
    user: CurrentUser,
    engine: TurnEngineDep,
    step: Annotated[int | None, Query(ge=0)] = None,
) -> RequestInspection:
    """Return an answer's set-up and its provider request, rebuilt from the saved data."""
    return await inspection.rebuild_request(engine.services, user.id, message_id, step)
