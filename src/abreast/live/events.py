"""Live events, the per-subscriber event queue, and the cursor used to resume a stream."""

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple
from uuid import UUID

from abreast.core import limits
from abreast.core.schema import Output

# This is the origin of events rebuilt from a database row. A stream cannot resume from them.
DATABASE_ORIGIN = "saved"
NIL_MESSAGE_ID = UUID(int=0)
# A session subscriber whose backlog exceeds this size is disconnected, and can reconnect with
# `Last-Event-ID`.
_MAX_BACKLOG_BYTES = 8 * limits.MEGABYTE


class LiveEvent(NamedTuple):
    sequence_number: int
    """Increases within each origin. At `start` and `done` it is at least the time in µs."""
    origin: str
    """The ID of the process that published the event."""
    message_id: UUID
    name: str
    data: bytes
    """The JSON payload, encoded once for all subscribers."""


class ChangedEvent(Output):
    """Tells the client to reload the session.

    It is sent when the session, its chats or its displayed branch change, or events were missed.
    """

    session_id: UUID


class Subscriber:
    """One client's event queue, limited to the answers in `message_ids` unless that is None."""

    def __init__(self, backlog: list[LiveEvent], message_ids: Collection[UUID] | None) -> None:
        self.message_ids = message_ids
        self.closed = False
        self._pending = backlog
        self._pushed_bytes = 0
        self._wake_event = asyncio.Event()
        self._wake_event.set()

    def push_event(self, event: LiveEvent) -> None:
        """Queue `event`, or close a session subscriber whose backlog is too large."""
        # A subscriber to specific answers needs no limit, because those answers are finite.
        if self._pushed_bytes > _MAX_BACKLOG_BYTES and self.message_ids is None:
            self.closed, self._pending = True, []
        if not self.closed:
            self._pushed_bytes += len(event.data)
            self._pending.append(event)
        self._wake_event.set()

    def wake_consumer(self) -> None:
        """Make `receive_events` return, even if no events are queued."""
        self._wake_event.set()

    async def receive_events(self) -> list[LiveEvent]:
        """Wait for an event or a `wake_consumer` call, then remove and return all queued events."""
        await self._wake_event.wait()
        self._wake_event.clear()
        events, self._pending, self._pushed_bytes = self._pending, [], 0
        return events


class StreamCursor:
    """The last sequence number sent to a client from each origin, as encoded in event IDs.

    Nodes receive each other's events in different orders, so a single number would not be valid on
    another node.
    """

    def __init__(
        self, positions: dict[str, int], resume_positions: Mapping[str, int] | None = None
    ) -> None:
        self.resume_positions = resume_positions or {}
        """The final positions of the previous stream, which may be ahead of this node."""
        self._positions = positions
        self._origin = self._id_prefix = ""
        self._skip_through = -1

    @staticmethod
    def parse_event_id(event_id: str) -> dict[str, int]:
        """Return the sequence number of each origin in `event_id`, or `{}` if it is malformed."""
        parts = [re.fullmatch(r"(\w+)-([0-9]{1,20})", part) for part in event_id.split(".")]
        return {part[1]: int(part[2]) for part in parts if part} if all(parts) else {}

    def encode_frames(self, events: Iterable[LiveEvent]) -> bytes:
        """Encode the `events` that the client lacks as SSE frames, and advance the cursor."""
        frames = []
        for sequence_number, origin, _, name, data in events:
            if origin != self._origin:
                other_positions = "".join(
                    f"{other_origin}-{position}."
                    for other_origin, position in self._positions.items()
                    if other_origin != origin
                )
                self._origin, self._id_prefix = origin, f"id: {other_positions}{origin}-"
                self._skip_through = self.resume_positions.get(origin, -1)
            if sequence_number > self._skip_through:
                self._positions[origin] = sequence_number
                header = f"{self._id_prefix}{sequence_number}\nevent: {name}\ndata: "
                frames.append(header.encode() + data + b"\n\n")
        return b"".join(frames)
