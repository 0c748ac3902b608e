"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import override

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from abreast.live.events import LiveEvent, Subscriber

HEARTBEAT = b": keep-alive\n\n"
HEARTBEAT_SECONDS = 3


class EventStreamResponse(StreamingResponse):
    """An unbuffered SSE response that always closes its `frames` generator."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes], status_code: int = 200) -> None:
        headers = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no"}
        super().__init__(frames, status_code, headers)
        self._frames = frames

    @override
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames):
            await super().__call__(scope, receive, send)


async def iter_event_batches(
    subscriber: Subscriber, heartbeat_seconds: float = HEARTBEAT_SECONDS
) -> AsyncGenerator[list[LiveEvent]]:
    """Yield batches of events from `subscriber`, and an empty batch when a heartbeat is due."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def trigger_heartbeat() -> None:
        nonlocal timer
        subscriber.wake_consumer()
        timer = loop.call_later(heartbeat_seconds, trigger_heartbeat)

    timer = loop.call_later(heartbeat_seconds, trigger_heartbeat)
    try:
        while (events := await subscriber.receive_events()) or not subscriber.closed:
            yield events
            if subscriber.closed:
                subscriber.wake_consumer()
    finally:
        timer.cancel()
