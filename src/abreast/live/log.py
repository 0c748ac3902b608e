"""The in-memory log of running answers' events, and its subscribers."""

import asyncio
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal
from uuid import UUID

from abreast.core.routing import inject_service
from abreast.live.events import (
    DATABASE_ORIGIN,
    NIL_MESSAGE_ID,
    ChangedEvent,
    LiveEvent,
    StreamCursor,
    Subscriber,
)

if TYPE_CHECKING:
    from limits.aio.storage import Storage

# A finished answer is retained for this long, so that a disconnected client can resume it.
RETENTION_SECONDS = 60
# An answer is evicted sooner if this many others finish, as in an experiment. The client then
# reloads the session.
_MAX_RETAINED_ANSWERS = 2000
_CLOCK_SKEW_MICROSECONDS = 5_000_000

Topic = Literal["stop", "providers"]


@dataclass
class _Channel:
    answers: dict[UUID, list[LiveEvent]] = field(default_factory=dict)
    """The latest event stream of each answer. It begins with `start` and has one origin."""
    subscribers: set[Subscriber] = field(default_factory=set)


class LiveLog:
    """Buffers answer events in this process's memory and delivers them to subscribers.

    PostgreSQL is the source of truth. This log only reduces the latency for clients.
    """

    def __init__(self) -> None:
        self.origin = secrets.token_hex(4)
        self.notification_handlers: dict[Topic, Callable[[list[UUID]], object]] = {}
        """The handler to call for each topic when another node calls `notify_peers`."""
        self._channels: defaultdict[UUID, _Channel] = defaultdict(_Channel)
        self._last_sequence_number = self._evicted_through = _get_time_microseconds()
        self._eviction_queue: deque[tuple[asyncio.TimerHandle, Callable[[], None]]] = deque()
        self._closed = False

    def publish_event(self, session_id: UUID, message_id: UUID, name: str, data: bytes) -> None:
        """Append an event to the stream of answer `message_id`, and deliver it.

        A stream runs from `start` to `done`. An answer begins a new stream each time it resumes
        after waiting.
        """
        self._last_sequence_number += 1
        if name in ("start", "done"):
            self._last_sequence_number = max(self._last_sequence_number, _get_time_microseconds())
        self._append_event(
            session_id, LiveEvent(self._last_sequence_number, self.origin, message_id, name, data)
        )

    def replay_events(
        self, session_id: UUID, start_event: LiveEvent, saved_events: Iterable[LiveEvent]
    ) -> None:
        """Replace an unfinished stream with `saved_events`, for this node's subscribers.

        `saved_events` are rebuilt from the answer's database row. Nothing happens if the stream
        that began with `start_event` has finished or been replaced.
        """
        if any(
            events[0] is start_event and events[-1].name != "done"
            for events in self._iter_answer_streams([session_id])
        ):
            self._last_sequence_number = max(self._last_sequence_number, _get_time_microseconds())
            for event in saved_events:
                self._last_sequence_number += 1
                self._append_event(
                    session_id,
                    event._replace(
                        sequence_number=self._last_sequence_number, origin=DATABASE_ORIGIN
                    ),
                )

    def publish_change(self, session_id: UUID) -> None:
        """Tell the subscribers of `session_id` to reload the session."""
        self._publish_local_change(session_id)

    def broadcast_transient_event(self, session_id: UUID, name: str, data: bytes) -> None:
        """Send an event to this node's whole-session subscribers without storing it."""
        if channel := self._channels.get(session_id):
            event = self._create_transient_event(name, data)
            for subscriber in channel.subscribers:
                if subscriber.message_ids is None:
                    subscriber.push_event(event)

    def notify_peers(self, topic: Topic, ids: Iterable[UUID] = ()) -> None:
        """Ask other nodes, if any, to check the database now. Delivery is not guaranteed."""

    def get_rate_limit_storage(self) -> Storage | None:
        """Return the rate limit storage shared by all nodes, or None if it is unavailable."""
        return None

    def has_answer(self, session_id: UUID, message_id: UUID) -> bool:
        return session_id in self._channels and message_id in self._channels[session_id].answers

    def get_running_remote_answers(self) -> dict[LiveEvent, UUID]:
        """Map the `start` event of each unfinished answer from another node to its session ID."""
        return {
            events[0]: session_id
            for session_id, channel in self._channels.items()
            for events in channel.answers.values()
            if events[0].origin != self.origin and events[-1].name != "done"
        }

    def create_cursor(
        self, session_ids: Iterable[UUID], last_event_id: str | None = None
    ) -> StreamCursor:
        """Create a cursor at `last_event_id` if it is resumable, or else at the live position."""
        answer_streams = list(self._iter_answer_streams(session_ids))
        resume_positions = StreamCursor.parse_event_id(last_event_id or "")
        if resume_positions and all(map(self._is_connected_to, resume_positions)):
            origins = {events[0].origin for events in answer_streams}
            return StreamCursor(
                {origin: resume_positions[origin] for origin in resume_positions.keys() & origins},
                resume_positions,
            )
        active_origins = {
            events[0].origin for events in answer_streams if events[-1].name != "done"
        }
        active_origins.add(DATABASE_ORIGIN)
        final_events = sorted(
            events[-1] for events in answer_streams if events[-1].origin not in active_origins
        )
        return StreamCursor({event.origin: event.sequence_number for event in final_events})

    @contextmanager
    def subscribe_to_sessions(
        self, session_ids: Collection[UUID], cursor: StreamCursor, *, resumed: bool
    ) -> Iterator[Subscriber]:
        """Subscribe to all events of the sessions in `session_ids`.

        Delivery begins at the resume positions of `cursor`, or else at the start of each running
        answer. If `resumed` is true and missed events may have been evicted, each session also gets
        a `changed` event.
        """
        backlog: list[LiveEvent] = []
        for events in self._iter_answer_streams(session_ids):
            if cursor.resume_positions:
                resume_position = cursor.resume_positions.get(events[0].origin, 0)
                backlog += (event for event in events if event.sequence_number > resume_position)
            elif events[-1].name != "done":
                backlog += events
        if resumed and max(cursor.resume_positions.values(), default=0) < self._evicted_through:
            backlog += (
                self._create_transient_event("changed", _encode_changed_event(id_))
                for id_ in session_ids
            )
        with self._register_subscriber(
            session_ids, Subscriber(sorted(backlog), None)
        ) as subscriber:
            yield subscriber

    @contextmanager
    def subscribe_to_answers(
        self, session_id: UUID, message_ids: Collection[UUID]
    ) -> Iterator[Subscriber]:
        """Subscribe to the answers in `message_ids` from their start, even finished ones."""
        events_by_message = self._channels[session_id].answers
        backlog = [
            event for message_id in message_ids for event in events_by_message.get(message_id, ())
        ]
        with self._register_subscriber(
            [session_id], Subscriber(sorted(backlog), message_ids)
        ) as subscriber:
            yield subscriber

    def close_subscribers(self) -> None:
        """Close all current and future subscribers."""
        self._closed = True
        for channel in self._channels.values():
            for subscriber in channel.subscribers:
                subscriber.closed = True
                subscriber.wake_consumer()

    def _is_connected_to(self, origin: str) -> bool:
        return origin == self.origin

    def _append_event(self, session_id: UUID, event: LiveEvent) -> None:
        channel, message_id = self._channels[session_id], event.message_id
        events = channel.answers.get(message_id)
        if event.name == "start" and (
            not events or events[0].origin == DATABASE_ORIGIN or events[0] < event
        ):
            events = channel.answers[message_id] = []
        # A newer stream has superseded this event's stream.
        elif not events or events[0].origin != event.origin:
            if event.name == "done":
                self._publish_local_change(session_id)
            self._remove_unused_channel(session_id)
            return
        events.append(event)
        for subscriber in channel.subscribers:
            if subscriber.message_ids is None or message_id in subscriber.message_ids:
                subscriber.push_event(event)
        if event.name == "done":
            self._schedule_eviction(partial(self._evict_answer, session_id, events[0]))

    def _schedule_eviction(self, evict: Callable[[], None]) -> None:
        timer = asyncio.get_running_loop().call_later(RETENTION_SECONDS, evict)
        self._eviction_queue.append((timer, evict))
        if len(self._eviction_queue) > _MAX_RETAINED_ANSWERS:
            timer, evict = self._eviction_queue.popleft()
            timer.cancel()
            evict()

    def _evict_answer(self, session_id: UUID, start_event: LiveEvent) -> None:
        """Evict the stream that began with `start_event`, unless the answer has restarted."""
        answers = self._channels[session_id].answers
        if start_event.message_id in answers and answers[start_event.message_id][0] is start_event:
            final_event = answers.pop(start_event.message_id)[-1]
            skew = 0 if final_event.origin == self.origin else _CLOCK_SKEW_MICROSECONDS
            self._evicted_through = max(self._evicted_through, final_event.sequence_number + skew)
        self._remove_unused_channel(session_id)

    def _iter_answer_streams(self, session_ids: Iterable[UUID]) -> Iterator[list[LiveEvent]]:
        for session_id in session_ids:
            if channel := self._channels.get(session_id):
                yield from channel.answers.values()

    @contextmanager
    def _register_subscriber(
        self, session_ids: Collection[UUID], subscriber: Subscriber
    ) -> Iterator[Subscriber]:
        subscriber.closed = self._closed
        for session_id in session_ids:
            self._channels[session_id].subscribers.add(subscriber)
        try:
            yield subscriber
        finally:
            for session_id in session_ids:
                self._channels[session_id].subscribers.discard(subscriber)
                self._remove_unused_channel(session_id)

    def _publish_local_change(self, session_id: UUID) -> None:
        self.broadcast_transient_event(session_id, "changed", _encode_changed_event(session_id))

    def _create_transient_event(self, name: str, data: bytes) -> LiveEvent:
        self._last_sequence_number += 1
        return LiveEvent(self._last_sequence_number, self.origin, NIL_MESSAGE_ID, name, data)

    def _remove_unused_channel(self, session_id: UUID) -> None:
        channel = self._channels[session_id]
        if not channel.answers and not channel.subscribers:
            del self._channels[session_id]


def _encode_changed_event(session_id: UUID) -> bytes:
    return ChangedEvent(session_id=session_id).model_dump_json().encode()


def _get_time_microseconds() -> int:
    return time.time_ns() // 1000


LiveLogDep = Annotated[LiveLog, inject_service(LiveLog)]
