"""Saves the text of running answers periodically, and recovers the answers of failed nodes."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from abreast.core import periodic_tasks
from abreast.core.errors import NotFoundError
from abreast.db.pool import Connection, Database
from abreast.live.events import LiveEvent
from abreast.live.log import LiveLog
from abreast.sessions import transcript
from abreast.turns.answer import RunningAnswer
from abreast.turns.models import AnswerRef, DoneEvent
from abreast.turns.store import get_event_channel
from abreast.turns.streams import build_saved_events

_DONE_EVENT_TIMEOUT_SECONDS = 0.5


async def run_progress_saves(
    database: Database,
    live_log: LiveLog,
    running_answers: Collection[RunningAnswer],
    wake_event: asyncio.Event,
    interval_seconds: float,
) -> None:
    """Save `running_answers` until cancelled. Setting `wake_event` starts an iteration early."""
    overdue: dict[LiveEvent, float] = {}

    async def save_and_replay() -> None:
        nonlocal overdue
        await _save_progress(database, list(running_answers))
        overdue = await _replay_missed_completions(database, live_log, overdue)

    await periodic_tasks.run_periodically(
        "save the progress of running answers", save_and_replay, interval_seconds, wake_event
    )


async def interrupt_abandoned_answers(
    live_log: LiveLog, db: Connection, dead_runner_name: str | None
) -> Callable[[], None]:
    """Interrupt the abandoned answers, and return a callback that notifies their viewers."""
    rows = await db.fetch("select * from abreast.interrupt_abandoned($1)", dead_runner_name)

    def publish_done_events() -> None:
        for session_id, chat_id, message_id, sealed in rows:
            channel = get_event_channel(session_id, sealed=sealed)
            if not live_log.has_answer(channel, message_id):
                done_event = DoneEvent(chat_id=chat_id, message_id=message_id, status="interrupted")
                live_log.broadcast_transient_event(
                    channel, "done", done_event.model_dump_json().encode()
                )
                live_log.publish_change(session_id)

    return publish_done_events


async def _replay_missed_completions(
    database: Database, live_log: LiveLog, overdue: dict[LiveEvent, float]
) -> dict[LiveEvent, float]:
    """Publish the missing `done` events of answers that ended on other nodes.

    A `done` event is lost if its node or Valkey fails. Each one is given
    `_DONE_EVENT_TIMEOUT_SECONDS` to arrive first. `overdue` maps an answer's `start` event to the
    monotonic time at which the answer was first found to have ended. Returns the updated mapping.
    """
    channels_by_start_event = live_log.get_running_remote_answers()
    if not channels_by_start_event:
        return {}
    start_events_by_id = {
        start_event.message_id: start_event for start_event in channels_by_start_event
    }
    rows = await database.call_function("abreast.ended_answers($1)", list(start_events_by_id))
    now = time.monotonic()
    overdue = {
        start_events_by_id[ended_id]: overdue.get(start_events_by_id[ended_id], now)
        for ended_id, _ in rows
    }
    for message_id, user_id in rows:
        start_event = start_events_by_id[message_id]
        if now - overdue[start_event] < _DONE_EVENT_TIMEOUT_SECONDS:
            continue
        # If no message row is found below, the answer was deleted and is reported as stopped.
        done_event = DoneEvent(
            **dict(AnswerRef.model_validate_json(start_event.data)), status="stopped"
        )
        replayed_events = [
            start_event,
            start_event._replace(name="done", data=done_event.model_dump_json().encode()),
        ]
        if user_id:
            with suppress(NotFoundError):
                async with database.open_user_transaction(user_id) as db:
                    message = await transcript.get_message(db, message_id)
                # An approval has resumed the answer since the query.
                if message.status == "streaming":
                    continue
                replayed_events = build_saved_events(message)
        live_log.replay_events(channels_by_start_event[start_event], start_event, replayed_events)
    return overdue


async def _save_progress(database: Database, answers: Sequence[RunningAnswer]) -> None:
    """Save the unsaved text of `answers`.

    An answer that was deleted or flagged to stop is absent from the query result, and is stopped.
    So is one whose user has lost access.
    """
    if not answers:
        return
    content_chunks = [answer.draft.content.get_unsaved_chunks() for answer in answers]
    reasoning_chunks = [answer.draft.reasoning.get_unsaved_chunks() for answer in answers]
    rows = await database.call_function(
        "abreast.save_progress($1, $2, $3, $4, $5)",
        [answer.ref.message_id for answer in answers],
        [answer.draft.content.saved_length for answer in answers],
        list(map("".join, content_chunks)),
        [answer.draft.reasoning.saved_length for answer in answers],
        list(map("".join, reasoning_chunks)),
    )
    rows_by_id = {row["id"]: row for row in rows}
    for answer, content, reasoning in zip(answers, content_chunks, reasoning_chunks, strict=True):
        row = rows_by_id.get(answer.ref.message_id)
        if row is None or not row["admitted"]:
            answer.request_stop()
        elif row["written"]:
            answer.draft.content.mark_chunks_saved(content)
            answer.draft.reasoning.mark_chunks_saved(reasoning)
