"""Starts a subprocess for one of the user's modules, and replaces it when it hangs or crashes."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count

from abreast.core.errors import InvalidInputError
from abreast.user_code import worker
from abreast.user_code.calls import CallResult, describe_timeout
from abreast.user_code.models import TaskRequest
from abreast.user_code.worker import WorkerReply, WorkerRequest

type DependencyListener = Callable[[Iterable[tuple[str, str]]], None]

_MIN_IMPORT_TIMEOUT_SECONDS = 120
# The worker reports a timeout itself, unless native code holds its interpreter lock.
_REPLY_GRACE_SECONDS = 3


class _WorkerLostError(Exception):
    def __init__(self, message: str, call_count: int) -> None:
        super().__init__(message)
        self.call_count = call_count
        """The number of calls in progress. If there were several, the cause is not known."""


class _WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, listener: DependencyListener) -> None:
        self.is_usable = True
        self._process = process
        self._listener = listener
        self._request_ids = count()
        self._pending_results: dict[int, asyncio.Future[CallResult]] = {}
        self._loss_message: str | None = None
        self.reader_task = asyncio.create_task(self._read_replies())

    async def send_request(
        self, function_name: str, task: TaskRequest | None, timeout_seconds: float
    ) -> CallResult:
        if self.reader_task.done():
            raise _WorkerLostError(self._loss_message or "", 0)
        request = WorkerRequest(
            id=next(self._request_ids),
            function_name=function_name,
            task=task,
            timeout_seconds=timeout_seconds,
        )
        future = self._pending_results[request.id] = asyncio.Future[CallResult]()
        assert self._process.stdin  # noqa: S101
        with suppress(OSError, RuntimeError):  # The reader reports that the process has exited.
            self._process.stdin.write(request.model_dump_json().encode() + b"\n")
        try:
            await asyncio.wait([future], timeout=timeout_seconds + _REPLY_GRACE_SECONDS)
            if not future.done():
                self._loss_message = describe_timeout(timeout_seconds)
                self._kill_processes()
            result = await future
            self.is_usable &= result.timeout_state is None
            return result
        finally:
            del self._pending_results[request.id]
            if not self.is_usable and not self._pending_results:
                self._kill_processes()

    async def stop_process(self) -> None:
        """Let an idle process run its exit handlers, and then kill its process group."""
        assert self._process.stdin  # noqa: S101
        self._process.stdin.close()
        try:
            await asyncio.wait([self.reader_task], timeout=worker.EXIT_TIMEOUT_SECONDS)
        finally:
            self._kill_processes()
        await self.reader_task

    def _kill_processes(self) -> None:
        self.is_usable = False
        if not self.reader_task.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def _read_replies(self) -> None:
        assert self._process.stdout  # noqa: S101
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            reply = WorkerReply.model_validate_json(line)
            self._listener((os.fsdecode(name), value) for name, value in reply.dependencies)
            if (future := self._pending_results.get(reply.id)) and not future.done():
                future.set_result(reply.result)
        self.is_usable = False
        code = await self._process.wait()
        self._kill_processes()
        cause = f"signal {signal.strsignal(-code)}" if code < 0 else f"code {code}"
        self._loss_message = self._loss_message or f"The function's process exited with {cause}."
        futures = [future for future in self._pending_results.values() if not future.done()]
        for future in futures:
            future.set_exception(_WorkerLostError(self._loss_message, len(futures)))


class ModuleWorkers:
    """Calls the functions of the module `source`, which is a file's path or a module's name.

    All calls share one process. A call that may have failed because of another one is repeated
    alone in a second process, so that only the call at fault gets an error.
    """

    def __init__(
        self,
        source: str,
        base_directory: str,
        timeout_seconds: float,
        listener: DependencyListener,
    ) -> None:
        self._command = sys.executable, "-Pum", worker.__name__, source, base_directory
        self._timeout_seconds = timeout_seconds
        self._listener = listener
        self._processes: set[_WorkerProcess] = set()
        self._current_processes: dict[bool, _WorkerProcess] = {}
        self._start_lock, self._isolation_lock = asyncio.Lock(), asyncio.Lock()

    async def validate_function(self, function_name: str) -> None:
        """Import the module, or raise `InvalidInputError` if it has no suitable function."""
        await self._look_up_function(await self._get_process(function_name), function_name)

    async def call_function(self, function_name: str, task: TaskRequest) -> CallResult:
        try:
            try:
                result = await self._send_task(function_name, task, is_isolated=False)
                if result.timeout_state != "blocked":
                    return result
            except _WorkerLostError as error:
                if error.call_count == 1:
                    raise
            async with self._isolation_lock:
                return await self._send_task(function_name, task, is_isolated=True)
        except (_WorkerLostError, InvalidInputError) as error:
            return CallResult(error=str(error))

    async def stop_processes(self) -> None:
        await asyncio.gather(*(process.stop_process() for process in self._processes))

    async def _send_task(
        self, function_name: str, task: TaskRequest, *, is_isolated: bool
    ) -> CallResult:
        process = await self._get_process(function_name, is_isolated=is_isolated)
        return await process.send_request(function_name, task, self._timeout_seconds)

    async def _get_process(
        self, function_name: str, *, is_isolated: bool = False
    ) -> _WorkerProcess:
        async with self._start_lock:
            process = self._current_processes.get(is_isolated)
            if process and process.is_usable:
                return process
            subprocess = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=worker.MAX_LINE_BYTES,
                start_new_session=True,  # Ctrl-C must stop the run, and not fail its cells.
            )
            self._processes.add(process := _WorkerProcess(subprocess, self._listener))
            process.reader_task.add_done_callback(lambda _: self._processes.discard(process))
            try:
                await self._look_up_function(process, function_name)
            except InvalidInputError:
                await process.stop_process()
                raise
            self._current_processes[is_isolated] = process
            return process

    async def _look_up_function(self, process: _WorkerProcess, function_name: str) -> None:
        timeout_seconds = max(self._timeout_seconds, _MIN_IMPORT_TIMEOUT_SECONDS)
        try:
            result = await process.send_request(function_name, None, timeout_seconds)
        except _WorkerLostError as error:
            raise InvalidInputError(f"Cannot import {self._command[3]}. {error}") from None
        if result.error:
            raise InvalidInputError(result.error)
