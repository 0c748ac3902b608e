"""A live log that is replicated between nodes through one Valkey stream.

Each node holds a copy. Its own subscribers never wait for Valkey, and no data is stored only there:
a node that detects a gap in a peer's events asks that peer to resend them.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, override
from uuid import UUID

from limits.aio.storage import RedisStorage, Storage
from pydantic import BaseModel, ValidationError
from redis import AuthenticationError, RedisError
from redis.asyncio import Redis

from abreast.core import periodic_tasks
from abreast.core.errors import InvalidInputError
from abreast.live.events import LiveEvent
from abreast.live.log import LiveLog, Topic

_log = logging.getLogger(__name__)
_STREAM_KEY = "abreast:live"
_MAX_STREAM_LENGTH = 1000
_STREAM_EXPIRY_SECONDS = 60
_MAX_EVENTS_PER_BATCH = 2000
_BATCH_DELAY_SECONDS = 0.01
# An idle node writes a batch at this interval, so that peers can detect the loss of its previous
# batch.
_HEARTBEAT_SECONDS = 1
_READ_TIMEOUT_MILLISECONDS = 3000
_RETRY_DELAY_SECONDS = 0.25
_TRANSIENT_ERRORS = (RedisError, OSError)

_WireEvent = tuple[int, UUID, UUID, str, bytes]
"""An event's sequence number, session ID, message ID, name and data."""


class _ReplicationBatch(BaseModel):
    origin: str
    serial: int
    after: int
    """The sequence number of the origin's last event before this batch."""
    events: list[_WireEvent]
    changed: list[UUID]
    notices: list[tuple[Topic, list[UUID]]]
    wants: dict[str, int]
    """Resend requests, which map an origin to the last sequence number received from it."""
    secrets_digest: str


@dataclass
class _Peer:
    serial: int = 0
    received_through: int = 0
    resend_requested_at: float = -float("inf")


class ReplicatedLiveLog(LiveLog):
    def __init__(self, url: str, secrets_digest: str) -> None:
        """Create a client for the Valkey server at `url`, without connecting.

        An error is logged for each peer whose `secrets_digest` differs from this node's.
        """
        super().__init__()
        try:
            self._valkey = Redis.from_url(url, socket_timeout=5, socket_connect_timeout=2)
            self._valkey.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        except ValueError, TypeError:  # The error message may contain the password.
            raise InvalidInputError("ABREAST_REDIS_URL is not a valid URL.") from None
        pool: Any = self._valkey.connection_pool
        self._rate_limit_storage = RedisStorage(
            "async+redis://", True, "redispy", key_prefix="abreast", connection_pool=pool
        )
        self._secrets_digest = secrets_digest
        self._peers: dict[str, _Peer] = {}
        self._is_disconnected = False
        self._flush_event = asyncio.Event()
        self._write_lock = asyncio.Lock()
        self._serial = self._sent_through = 0
        self._outbox: list[_WireEvent] = []
        self._changed_session_ids: set[UUID] = set()
        self._notifications: list[tuple[Topic, list[UUID]]] = []
        self._resend_requests: dict[str, int] = {}

    @asynccontextmanager
    async def run_replication(self) -> AsyncIterator[ReplicatedLiveLog]:
        """Run the read and write loops, and flush unsent events when the context exits."""
        async with self._valkey:
            position = b"$"
            try:
                position = await self._write_batch()
            except AuthenticationError:
                raise InvalidInputError(
                    "Valkey refused the password in ABREAST_REDIS_URL."
                ) from None
            except _TRANSIENT_ERRORS as error:
                self._mark_disconnected(error)
            coroutines = self._run_write_loop(), self._run_read_loop(position)
            tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
            try:
                yield self
            finally:
                # Peers are waiting for the final events of this node's answers.
                with suppress(TimeoutError):
                    async with asyncio.timeout(2 * _HEARTBEAT_SECONDS):
                        while not self._is_disconnected:
                            await self._write_batch()
                            if not self._outbox:
                                break
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=_HEARTBEAT_SECONDS)

    @override
    def publish_change(self, session_id: UUID) -> None:
        super().publish_change(session_id)
        self._changed_session_ids.add(session_id)
        self._flush_event.set()

    @override
    def notify_peers(self, topic: Topic, ids: Iterable[UUID] = ()) -> None:
        self._notifications.append((topic, list(ids)))
        self._flush_event.set()

    @override
    def get_rate_limit_storage(self) -> Storage | None:
        return None if self._is_disconnected else self._rate_limit_storage

    @override
    def _is_connected_to(self, origin: str) -> bool:
        return origin == self.origin or (origin in self._peers and not self._is_disconnected)

    @override
    def _append_event(self, session_id: UUID, event: LiveEvent) -> None:
        super()._append_event(session_id, event)
        if event.origin == self.origin:
            self._outbox.append(_build_wire_event(session_id, event))
            self._flush_event.set()

    async def _run_write_loop(self) -> None:
        while True:
            await periodic_tasks.wait_for_event(_HEARTBEAT_SECONDS, event=self._flush_event)
            try:
                await self._write_batch()
            except _TRANSIENT_ERRORS as error:
                self._mark_disconnected(error)
                if self._outbox:  # Peers that miss these events will request a resend.
                    self._sent_through, self._outbox = self._outbox[-1][0], []
                await asyncio.sleep(_RETRY_DELAY_SECONDS)
            else:
                if self._is_disconnected:
                    _log.warning("Valkey is available again.")
                self._is_disconnected = False
                await asyncio.sleep(_BATCH_DELAY_SECONDS)

    async def _write_batch(self) -> bytes:
        """Write the next batch, and return its stream entry ID. A failed batch is not retried."""
        async with self._write_lock, self._valkey.pipeline(transaction=False) as pipeline:
            pipeline.xadd(
                _STREAM_KEY, {"batch": self._build_next_batch()}, maxlen=_MAX_STREAM_LENGTH
            )
            pipeline.expire(_STREAM_KEY, _STREAM_EXPIRY_SECONDS)
            position: bytes = (await pipeline.execute(raise_on_error=False))[0]
        # The error is raised here because the pipeline would add the batch's content to its
        # message.
        if isinstance(position, RedisError):
            raise position
        return position

    def _build_next_batch(self) -> str:
        self._serial += 1
        batch = _ReplicationBatch.model_construct(
            origin=self.origin,
            serial=self._serial,
            after=self._sent_through,
            events=self._outbox[:_MAX_EVENTS_PER_BATCH],
            changed=list(self._changed_session_ids),
            notices=self._notifications,
            wants=self._resend_requests,
            secrets_digest=self._secrets_digest,
        )
        del self._outbox[:_MAX_EVENTS_PER_BATCH]
        self._changed_session_ids, self._notifications, self._resend_requests = set(), [], {}
        if batch.events:
            self._sent_through = batch.events[-1][0]
        if not self._outbox:
            self._flush_event.clear()
        return batch.model_dump_json()

    async def _run_read_loop(self, position: bytes) -> None:
        while True:
            try:
                reply: Any = await self._valkey.xread(
                    {_STREAM_KEY: position}, count=16, block=_READ_TIMEOUT_MILLISECONDS
                )
            except _TRANSIENT_ERRORS as error:
                self._mark_disconnected(error)
                await asyncio.sleep(_RETRY_DELAY_SECONDS)
                continue
            # Not even this node's heartbeat arrived. Valkey may have been replaced by a server
            # whose entry IDs are lower than `position`.
            if not reply:
                position = b"$"
            for entry_id, fields in reply[0][1] if reply else ():
                position = entry_id
                try:
                    self._apply_batch(
                        _ReplicationBatch.model_validate_json(fields.get(b"batch", b""))
                    )
                except ValidationError:
                    _log.warning("Skipped a Valkey stream entry that this version cannot parse.")

    def _apply_batch(self, batch: _ReplicationBatch) -> None:
        if batch.origin == self.origin:
            return
        peer = self._peers.get(batch.origin) or self._register_peer(batch)
        if batch.after <= peer.received_through:
            for sequence_number, session_id, message_id, name, data in batch.events:
                if sequence_number > peer.received_through:
                    peer.received_through = sequence_number
                    self._last_sequence_number = max(self._last_sequence_number, sequence_number)
                    self._append_event(
                        session_id, LiveEvent(sequence_number, batch.origin, message_id, name, data)
                    )
        elif time.monotonic() > peer.resend_requested_at + _HEARTBEAT_SECONDS:
            self._resend_requests[batch.origin], peer.resend_requested_at = (
                peer.received_through,
                time.monotonic(),
            )
            self._flush_event.set()
        # A lost batch may have reported a change to any session.
        for session_id in batch.changed if batch.serial == peer.serial + 1 else self._channels:
            self._publish_local_change(session_id)
        peer.serial = batch.serial
        for topic, ids in batch.notices:
            if handler := self.notification_handlers.get(topic):
                handler(ids)
        if self.origin in batch.wants:
            self._resend_events(after=batch.wants[self.origin])

    def _register_peer(self, batch: _ReplicationBatch) -> _Peer:
        if batch.secrets_digest != self._secrets_digest:
            _log.error(
                "Another node has a different owner's token or secret key. Give all nodes the "
                "same, or sign-ins and saved provider keys will work on only some of them."
            )
        # Write now, so that the peer can detect missing events before the next heartbeat.
        self._flush_event.set()
        self._peers[batch.origin] = _Peer()
        return self._peers[batch.origin]

    def _resend_events(self, after: int) -> None:
        """Queue this node's retained events with a sequence number above `after` for resending."""
        if after < self._sent_through:
            self._sent_through = after
            self._outbox = sorted(
                _build_wire_event(session_id, event)
                for session_id, channel in self._channels.items()
                for events in channel.answers.values()
                for event in events
                if event.origin == self.origin and event.sequence_number > after
            )
            self._flush_event.set()

    def _mark_disconnected(self, error: Exception) -> None:
        if not self._is_disconnected:
            _log.warning(
                "Valkey is unavailable, so answers stream only on their own node: %s", error
            )
        self._is_disconnected = True


def _build_wire_event(session_id: UUID, event: LiveEvent) -> _WireEvent:
    return event.sequence_number, session_id, event.message_id, event.name, event.data
