"""Background tasks that run at a fixed interval, or immediately when an event is set."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from abreast.core.errors import UnavailableError

_log = logging.getLogger(__name__)


async def wait_for_event(timeout_seconds: float, event: asyncio.Event) -> None:
    """Wait until `event` is set or `timeout_seconds` elapses. A timeout raises no error."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()


async def run_periodically(
    description: str,
    callback: Callable[[], Awaitable[object]],
    interval_seconds: float,
    wake_event: asyncio.Event,
) -> None:
    """Call `callback` every `interval_seconds`, or sooner when `wake_event` is set.

    The interval is measured between the starts of consecutive calls. An exception does not stop the
    loop. Unexpected ones are logged as "Could not {description}".
    """
    while True:
        next_run_at = time.monotonic() + interval_seconds
        wake_event.clear()
        try:
            await callback()
        except UnavailableError:
            pass  # The heartbeat of the lease already logs outages.
        except Exception:
            _log.exception("Could not %s", description)
        await wait_for_event(next_run_at - time.monotonic(), wake_event)
