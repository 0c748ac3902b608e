"""Event streams for sessions and for individual prompts, encoded as server-sent event frames."""

import time
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator
from contextlib import aclosing, suppress
from uuid import UUID

from abreast.core.errors import UnavailableError
from abreast.db.pool import Database
from abreast.live import sse
from abreast.live.events import DATABASE_ORIGIN, LiveEvent
from abreast.live.log import LiveLog
from abreast.sessions import transcript
from abreast.sessions.models import Message
from abreast.turns.draft import replay_events
from abreast.turns.models import AcceptedPrompt, DeltaEvent

_POLL_INTERVAL_SECONDS = 1


async def stream_session_frames(
    live_log: LiveLog, session_ids: Collection[UUID], last_event_id: str | None
) -> AsyncGenerator[bytes]:
    """Yield frames for all events of `session_ids`, resuming after `last_event_id` if given."""
    cursor = live_log.create_cursor(session_ids, last_event_id)
    with live_log.subscribe_to_sessions(
        session_ids, cursor, resumed=bool(last_event_id)
    ) as subscription:
        async with aclosing(sse.iter_event_batches(subscription)) as batches:
            async for events in batches:
                yield cursor.encode_frames(events) or sse.HEARTBEAT


async def stream_prompt_frames(
    live_log: LiveLog, database: Database, user_id: UUID, accepted_prompt: AcceptedPrompt
) -> AsyncGenerator[bytes]:
    """Yield frames for the answers of `accepted_prompt`, until all of them are done."""
    message_ids = [answer.message_id for answer in accepted_prompt.answers]
    cursor = live_log.create_cursor([accepted_prompt.session_id])
    async with aclosing(
        stream_answer_events(live_log, database, user_id, accepted_prompt.session_id, message_ids)
    ) as batches:
        async for events in batches:
            yield cursor.encode_frames(events) or sse.HEARTBEAT


async def stream_answer_events(
    live_log: LiveLog,
    database: Database,
    user_id: UUID,
    session_id: UUID,
    message_ids: Collection[UUID],
) -> AsyncGenerator[list[LiveEvent]]:
    """Yield batches of the events of each answer in `message_ids`, from `start` to `done`.

    Answers that are not in the live log are polled from the database. An empty batch is a
    heartbeat.
    """
    subscribed_ids, deduplicator = set(message_ids), _EventDeduplicator()
    polled_ids = [
        message_id for message_id in message_ids if not live_log.has_answer(session_id, message_id)
    ]
    heartbeat_seconds = _POLL_INTERVAL_SECONDS if polled_ids else sse.HEARTBEAT_SECONDS
    next_poll_time = 0.0
    with live_log.subscribe_to_answers(session_id, subscribed_ids) as subscription:
        async with aclosing(sse.iter_event_batches(subscription, heartbeat_seconds)) as batches:
            async for events in batches:
                if polled_ids and (not events or time.monotonic() > next_poll_time):
                    next_poll_time = time.monotonic() + _POLL_INTERVAL_SECONDS
                    messages = []
                    # If the database is unavailable, the next poll tries again.
                    with suppress(UnavailableError):
                        async with database.open_user_transaction(user_id) as db:
                            messages = [
                                await transcript.get_message(db, message_id)
                                for message_id in polled_ids
                            ]
                    for message in messages:
                        if live_log.has_answer(session_id, message.id):
                            polled_ids.remove(message.id)
                        elif message.status != "streaming":
                            polled_ids.remove(message.id)
                            subscribed_ids.remove(message.id)
                            events += build_saved_events(message)
                yield list(deduplicator.filter_new_events(events))
                if not deduplicator.emitted_events and len(deduplicator.finished_ids) == len(
                    message_ids
                ):
                    break


def build_saved_events(message: Message) -> list[LiveEvent]:
    """Convert the saved `message` to live events, from `start` to `done`."""
    return [
        LiveEvent(0, DATABASE_ORIGIN, message.id, name, data.model_dump_json().encode())
        for name, data in replay_events(message)
    ]


class _EventDeduplicator:
    """Filters out the content that an answer has already emitted.

    If the node that runs an answer fails, the answer is replayed from `start` before its `done`.
    """

    def __init__(self) -> None:
        self.emitted_events: dict[UUID, list[LiveEvent]] = {}
        self.finished_ids: set[UUID] = set()
        self._skip_counts: dict[UUID, Counter[str]] = {}
        """The number of characters or steps still to skip, by message id and event name."""

    def filter_new_events(self, events: Iterable[LiveEvent]) -> Iterator[LiveEvent]:
        for event in events:
            message_id = event.message_id
            if event.name == "start":
                if message_id in self.emitted_events:
                    self._skip_counts[message_id] = Counter()
                    for emitted_event in self.emitted_events[message_id]:
                        self._skip_counts[message_id][emitted_event.name] += _get_event_size(
                            emitted_event
                        )
                    continue
                self.emitted_events[message_id] = []
            elif event.name == "done":
                self.emitted_events.pop(message_id, None)
                self._skip_counts.pop(message_id, None)
                self.finished_ids.add(message_id)
            else:
                if self._skip_counts and (
                    skip_count := self._skip_counts.get(message_id, Counter())[event.name]
                ):
                    self._skip_counts[message_id][event.name] = max(
                        0, skip_count - _get_event_size(event)
                    )
                    if skip_count >= _get_event_size(event):
                        continue
                    delta_event = DeltaEvent.model_validate_json(event.data)
                    delta_event.delta = delta_event.delta[skip_count:]
                    event = event._replace(data=delta_event.model_dump_json().encode())
                self.emitted_events[message_id].append(event)
            yield event


def _get_event_size(event: LiveEvent) -> int:
    """Return the size of `event` for deduplication: a delta's length, or 1 for a step.

    Tool and phase events have size 0, because repeating them is harmless.
    """
    if event.name in ("text", "reasoning"):
        return len(DeltaEvent.model_validate_json(event.data).delta)
    return int(event.name == "step")
