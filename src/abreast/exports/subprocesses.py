"""Runs CPU-intensive work in a subprocess, because a thread would compete for the GIL."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Sequence
from typing import IO

CHUNK_BYTES = 256 * 1024


class SubprocessFailedError(Exception):
    pass


async def stream_module_output(
    module: str, argument: str, stdin: IO[bytes], pass_fds: Sequence[int] = ()
) -> AsyncGenerator[bytes]:
    """Run `python -m module argument` and yield its stdout in chunks.

    Closing the generator kills the process. A non-zero exit code raises `SubprocessFailedError`.
    """
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, argument),
        stdin=stdin,
        stdout=asyncio.subprocess.PIPE,
        pass_fds=pass_fds,
    )
    try:
        while process.stdout and (chunk := await process.stdout.read(CHUNK_BYTES)):
            yield chunk
        if exit_code := await process.wait():
            raise SubprocessFailedError(f"{module} ended with status {exit_code}")
    finally:
        if process.returncode is None:
            process.kill()
            # Drain stdout, because the pipe closes only after it has been read to the end.
            await asyncio.shield(process.communicate())
