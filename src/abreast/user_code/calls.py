"""Calls a user's function for a task, with a timeout."""

import annotationlib
import asyncio
import inspect
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from abreast.core.errors import AbreastError, InvalidInputError
from abreast.user_code.conversion import convert_answer, convert_score
from abreast.user_code.models import Answer, Score, TaskRequest

type Function = Callable[..., Any]

_INTERNAL_FILES = (str(Path(__file__).parent), "<frozen ", threading.__file__)


class CallResult(BaseModel):
    answer: Answer | None = None
    score: Score | None = None
    error: str | None = None
    duration_ms: float | None = None
    is_reusable: bool = True
    timeout_state: Literal["hung", "blocked"] | None = None
    """After a timeout, `hung` means that the call still occupies a thread.

    `blocked` means that another call occupied the event loop, so this one may not be at fault.
    """


def count_parameters(function: Function, name: str) -> int:
    """Return 2 if `function` takes the case as a second argument, and otherwise 1."""
    if not callable(function):
        raise InvalidInputError(f"{name} is not a function, but {type(function).__name__}.")
    try:
        signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    except ValueError:  # Some built-in functions have no signature.
        return 1
    parameters = [*signature.parameters.values()]
    # `def run(messages, context=None)` must not receive the case, which has the expected answer.
    has_other_option = (
        len(parameters) > 1
        and parameters[1].default is not inspect.Parameter.empty
        and parameters[1].name != "case"
    )
    for count in (1,) if has_other_option else (2, 1):
        with suppress(TypeError):
            signature.bind(*[None] * count)
            return count
    raise InvalidInputError(
        f"{name} has the parameters ({', '.join(signature.parameters)}). A column's function takes "
        "(messages) or (messages, case), and a check's function (answer) or (answer, case)."
    )


def format_exception(error: BaseException) -> str:
    """Return the type and message of `error`, followed by its traceback in the user's code."""
    details = traceback.TracebackException.from_exception(error)
    details.stack[:] = _remove_internal_frames(details.stack)
    message = f"{type(error).__name__}: {details}".removesuffix(": ")
    return f"{message}\n\n{''.join(details.format())}".rstrip()


def _remove_internal_frames(stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    return [frame for frame in stack if not frame.filename.startswith(_INTERNAL_FILES)]


class FunctionCall:
    """One call. A coroutine runs on `loop`, and any other function in a daemon thread.

    A pool is not used, because a hung call would keep its thread and block the process's exit.
    """

    def __init__(
        self,
        function: Function,
        parameter_count: int,
        request: TaskRequest,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._function = function
        self._arguments = (request.answer or request.messages, request.case)[:parameter_count]
        self._kind = request.kind
        self._loop = loop
        self._result: Future[CallResult] = Future()
        self._result.set_running_or_notify_cancel()
        self._started_at = 0.0
        self._thread: threading.Thread | None = None
        self._task: asyncio.Task[None] | None = None
        self._task_future: Future[None] | None = None

    async def run_with_timeout(self, timeout_seconds: float) -> CallResult:
        if inspect.iscoroutinefunction(self._function):
            self._start_task(None)
        else:
            self._thread = threading.Thread(target=self._run_in_thread, daemon=True)
            self._thread.start()
        try:
            async with asyncio.timeout(timeout_seconds):
                return await asyncio.wrap_future(self._result)
        except TimeoutError:
            return self._describe_timeout(timeout_seconds)
        finally:
            if self._task_future and not self._result.done():
                self._task_future.cancel()

    def _run_in_thread(self) -> None:
        self._started_at = time.perf_counter()
        try:
            value = self._function(*self._arguments)
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                self._start_task(value)
            else:
                self._set_value(_join_items([*value]) if isinstance(value, Iterator) else value)
        except BaseException as error:
            self._result.set_result(CallResult(error=format_exception(error)))

    def _start_task(self, value: Any) -> None:
        self._task_future = asyncio.run_coroutine_threadsafe(self._run_in_task(value), self._loop)

    async def _run_in_task(self, value: Any) -> None:
        self._task = asyncio.current_task()
        try:
            if value is None:
                self._started_at = time.perf_counter()
                value = self._function(*self._arguments)
            if inspect.isawaitable(value):
                value = await value
            if isinstance(value, AsyncIterator):
                value = _join_items([item async for item in value])
            self._set_value(value)
        except BaseException as error:
            self._result.set_result(CallResult(error=format_exception(error)))

    def _set_value(self, value: object) -> None:
        result = CallResult(duration_ms=1000 * (time.perf_counter() - self._started_at))
        try:
            if self._kind == "answer":
                result.answer = convert_answer(value)
            else:
                result.score = convert_score(value)
        except AbreastError as error:
            result.error = str(error)
        self._result.set_result(result)

    def _describe_timeout(self, timeout_seconds: float) -> CallResult:
        result, stack = CallResult(), traceback.StackSummary()
        frames = sys._current_frames()
        running_task = asyncio.current_task(self._loop)
        if self._thread and not self._task_future:
            result.timeout_state = "hung"
            if frame := frames.get(self._thread.ident or 0):
                stack = traceback.extract_stack(frame)
        elif running_task in (None, asyncio.current_task()):
            graph = self._task and asyncio.capture_call_graph(self._task)
            entries = reversed(graph.call_stack) if graph else ()
            stack = stack.extract((entry.frame, entry.frame.f_lineno) for entry in entries)
        else:
            result.timeout_state = "hung" if running_task is self._task else "blocked"
        lines = traceback.format_list(_remove_internal_frames(stack))
        result.error = describe_timeout(timeout_seconds)
        if lines:
            result.error += f"\n\nStack (most recent call last):\n{''.join(lines).rstrip()}"
        return result


def describe_timeout(timeout_seconds: float) -> str:
    return f"TimeoutError: The call exceeded the timeout of {timeout_seconds:g} seconds."


def _join_items(items: list[Any]) -> object:
    """Return the concatenation of a generator's text chunks, or else its `items`, as messages."""
    return "".join(items) if all(isinstance(item, str) for item in items) else items
