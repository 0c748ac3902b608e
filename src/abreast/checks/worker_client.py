"""Sends scoring functions to the `abreast.checks.worker` subprocess.

A thread is unsuitable: a backtracking regular expression holds the GIL and cannot be terminated.
"""

import asyncio
import json
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from abreast.checks.models import CheckResult
from abreast.checks.scoring.verdict import Verdict
from abreast.core.errors import AbreastError

_MAX_INLINE_ANSWER_LENGTH = 10_000
_LONG_ANSWER_CPU_SECONDS = 10


class WorkerClient:
    """Starts the worker subprocess on demand and sends it one request at a time."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._process_lock = asyncio.Lock()

    async def run_scorer[*Arguments](
        self, function: Callable[[str, *Arguments], Verdict], answer: str, *arguments: *Arguments
    ) -> CheckResult:
        """Run `function`, whose time is linear in `answer`, inline unless `answer` is long."""
        if len(answer) <= _MAX_INLINE_ANSWER_LENGTH:
            passed, detail, extracted = function(answer, *arguments)
            return CheckResult(passed=passed, detail=detail, extracted=extracted)
        path = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        return await self.run_check(path, answer, *arguments, cpu_seconds=_LONG_ANSWER_CPU_SECONDS)

    async def run_check(self, path: str, *arguments: object, cpu_seconds: int = 1) -> CheckResult:
        """Run the scoring function `module.name` with the JSON-serialisable `arguments`.

        Raises `AbreastError` if it exceeds `cpu_seconds`, or if the subprocess exits.
        """
        async with self._process_lock:
            process = self._process = self._process or await asyncio.create_subprocess_exec(
                *(sys.executable, "-Pm", "abreast.checks.worker"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
            stdin, stdout, line = process.stdin, process.stdout, b""
            try:
                if stdin and stdout and not stdin.is_closing():
                    stdin.write(json.dumps([path, cpu_seconds, *arguments]).encode() + b"\n")
                    if not (line := await stdout.readline()):
                        await process.wait()
            finally:
                # After a cancellation, a late response would be read as the next request's.
                if not line:
                    await self.stop_subprocess()
        if not line:
            if process.returncode == -signal.SIGPROF:
                unit = "second" if cpu_seconds == 1 else "seconds"
                raise AbreastError(f"It took more than {cpu_seconds} {unit} of CPU time.")
            raise AbreastError(f"The check subprocess exited with code {process.returncode}.")
        passed, detail, extracted = json.loads(line)
        return CheckResult(passed=passed, detail=detail, extracted=extracted)

    async def stop_subprocess(self) -> None:
        """Kill the subprocess, if there is one, and wait for it to exit."""
        if process := self._process:
            self._process = None
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
