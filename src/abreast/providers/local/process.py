"""Starts a model worker subprocess, and communicates with it over pipes."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from typing import Self

from abreast.core import limits
from abreast.providers.wire.reader import EventStreamReader, JsonObject, StreamError

_INTERRUPT_TIMEOUT_SECONDS = 0.5


class ModelProcess:
    """The server's handle to a subprocess that runs `abreast.providers.local.worker`."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout  # noqa: S101, PT018 - both are pipes
        self._process = process
        self._stdin, self._stdout = process.stdin, process.stdout
        self.is_alive = True

    @classmethod
    async def start_process(cls, *arguments: str, offline: bool) -> Self:
        environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "abreast.providers.local.worker", *arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # The engine's log may quote prompts.
            env=environment | ({"HF_HUB_OFFLINE": "1"} if offline else {}),
            start_new_session=True,  # Only the server gets Ctrl-C, so it can save the answer first.
            limit=32 * limits.MEGABYTE,
        )
        return cls(process)

    @property
    def is_running(self) -> bool:
        return self.is_alive and self._process.returncode is None

    async def receive_event(self) -> JsonObject:
        """Return the worker's next event, or raise `StreamError` if it is an error."""
        event: JsonObject = json.loads(await self._read_line())
        if "error" in event:
            raise StreamError(event["error"])
        return event

    async def stream_chat(self, body: JsonObject, reader: EventStreamReader) -> None:
        """Send the request `body`, and feed the output to `reader` until the worker is idle."""
        self._stdin.write(json.dumps(body).encode() + b"\n")
        try:
            while not _is_idle(line := await self._read_line()):
                reader.exchange.record_read()
                reader.feed_bytes(line)
        except BaseException:
            await self._interrupt_generation()
            raise

    def kill_process(self) -> None:
        self.is_alive = False
        with suppress(ProcessLookupError):
            self._process.kill()

    async def kill_and_wait(self) -> None:
        """Kill the subprocess, and wait until its pipes are closed."""
        self.kill_process()
        await self._process.wait()

    async def _interrupt_generation(self) -> None:
        """Tell the worker to stop generating, and kill it if it is not idle within the timeout.

        The engine cannot be interrupted while it processes a long prompt.
        """
        try:
            if self.is_running:
                self._stdin.write(b"\n")
                async with asyncio.timeout(_INTERRUPT_TIMEOUT_SECONDS):
                    while not _is_idle(await self._read_line()):
                        pass
        except TimeoutError, StreamError:
            self.kill_process()
        except asyncio.CancelledError:
            self.kill_process()
            raise

    async def _read_line(self) -> bytes:
        line = await self._stdout.readline()
        if not line.endswith(b"\n"):
            self.kill_process()
            raise StreamError("its process ended unexpectedly, possibly out of memory")
        return line


def _is_idle(line: bytes) -> bool:
    return line.startswith(b'{"idle"')
