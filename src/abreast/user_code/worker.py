"""The subprocess that imports one of the user's modules and calls its functions.

Each line of its input is a `WorkerRequest`, and each line of its output a `WorkerReply`. The main
thread runs the user's coroutines. Another thread enforces the timeouts, so that they also hold
while a coroutine blocks its event loop.
"""

import asyncio
import importlib
import importlib.util
import os
import signal
import sys
import threading
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from pydantic import BaseModel

from abreast.core.errors import InvalidInputError
from abreast.user_code.calls import (
    CallResult,
    Function,
    FunctionCall,
    count_parameters,
    format_exception,
)
from abreast.user_code.models import TaskRequest
from abreast.user_code.tracing import DependencyTracer

MAX_LINE_BYTES = 2**30
EXIT_TIMEOUT_SECONDS = 3


class WorkerRequest(BaseModel):
    id: int
    function_name: str
    task: TaskRequest | None = None
    """Without a task, the function is only looked up and its signature is validated."""
    timeout_seconds: float = 0


class WorkerReply(BaseModel):
    id: int
    result: CallResult
    dependencies: list[tuple[bytes, str]] = []
    """The dependencies that are new since the previous reply, with their fingerprints."""

    model_config = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}


class _Worker:
    def __init__(self, source: str, base_directory: str, replies: BinaryIO) -> None:
        self._source = source
        self._replies = replies
        self._functions: dict[str, tuple[Function, int]] = {}
        self._module: ModuleType | None = None
        self._import_error: str | None = None
        self.user_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.user_loop)
        directories = [base_directory, str(Path.cwd())]
        if source.endswith(".py"):
            directories[:0] = map(str, (Path(source).parent, _find_import_root(Path(source))))
        sys.path[:0] = directories = list(dict.fromkeys(directories))
        self._tracer = DependencyTracer(directories)

    def import_source(self) -> None:
        self._tracer.start_tracing()
        try:
            self._module = _import_source(self._source)
        except BaseException as error:
            self._import_error = f"Cannot import {self._source}. {format_exception(error)}"

    async def serve_requests(self, requests: BinaryIO) -> None:
        """Handle each line of `requests` concurrently, and stop the process at their end."""
        reader = asyncio.StreamReader(MAX_LINE_BYTES)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), requests
        )
        tasks: set[asyncio.Task[None]] = set()
        while (line := await reader.readline()).endswith(b"\n"):
            tasks.add(task := asyncio.create_task(self._handle_request(line)))
            task.add_done_callback(tasks.discard)
        signal.alarm(EXIT_TIMEOUT_SECONDS)  # The user's threads could block a normal exit.
        self.user_loop.call_soon_threadsafe(self.user_loop.stop)

    async def _handle_request(self, line: bytes) -> None:
        request, result = WorkerRequest.model_validate_json(line), CallResult()
        try:
            function, parameter_count = self._get_function(request.function_name)
        except InvalidInputError as error:
            result.error = str(error)
        else:
            if request.task:
                call = FunctionCall(function, parameter_count, request.task, self.user_loop)
                result = await call.run_with_timeout(request.timeout_seconds)
        if result.error:
            result.error = result.error.encode(errors="backslashreplace").decode()
        changes = self._tracer.take_changes(with_literals=bool(result.answer or result.score))
        dependencies = [(os.fsencode(name), fingerprint) for name, fingerprint in changes]
        reply = WorkerReply(id=request.id, result=result, dependencies=dependencies)
        self._replies.write(reply.model_dump_json(exclude_defaults=True).encode() + b"\n")
        self._replies.flush()

    def _get_function(self, name: str) -> tuple[Function, int]:
        if self._import_error:
            raise InvalidInputError(self._import_error)
        if name not in self._functions:
            try:
                function = attrgetter(name)(self._module)
            except AttributeError:
                raise InvalidInputError(f"{self._source} has no function named {name}.") from None
            self._functions[name] = function, count_parameters(function, name)
        return self._functions[name]


def _find_import_root(path: Path) -> Path:
    """Return the nearest directory above `path` that is not a package."""
    return next(
        (parent for parent in path.parents if not (parent / "__init__.py").exists()), path.parent
    )


def _import_source(source: str) -> ModuleType:
    """Import `source`, which is the absolute path of a `.py` file or the name of a module."""
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(source)
    parts = path.relative_to(_find_import_root(path)).with_suffix("").parts
    if parts[1:]:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = f"user_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # noqa: S101, PT018
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_worker(source: str, base_directory: str) -> None:
    # The user's code reads an empty input, and what it prints goes to the client's error output.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.argv[:] = [source]
    worker = _Worker(source, base_directory, replies)
    worker.import_source()
    threading.Thread(
        target=asyncio.run, args=[worker.serve_requests(requests)], daemon=True
    ).start()
    worker.user_loop.run_forever()


if __name__ == "__main__":
    run_worker(*sys.argv[1:])
