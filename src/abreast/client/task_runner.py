"""Claims an experiment's tasks from the server, runs them, and uploads their results."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from functools import partial
from uuid import uuid4

from abreast.client.http import ApiError, HttpClient
from abreast.client.user_code import UserCode
from abreast.core import limits, periodic_tasks
from abreast.core.errors import UnavailableError
from abreast.core.schema import Items
from abreast.user_code.models import Task, UploadedAnswer, UploadedScore, compute_handler_key

_WAIT_SECONDS = 1
_BATCH_DELAY_SECONDS = 0.02
_RETRY_INTERVAL_SECONDS = 0.5
_RETRY_TIMEOUT_SECONDS = 60
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_INVALID_BODY_STATUSES = (400, 413, 422)

type _Upload = UploadedAnswer | UploadedScore


class TaskRunner:
    """The server bounds the open tasks by the experiment's concurrency, so all run at once."""

    def __init__(self, http: HttpClient, experiment_path: str, code: UserCode) -> None:
        self._http = http
        self._path = experiment_path
        self._code = code
        self._client_id = uuid4()
        self._open_task_ids: set[int] = set()
        self._running_count = 0
        self._idle_event = asyncio.Event()
        self._uploads: dict[str, asyncio.Queue[_Upload]] = {
            "answer": asyncio.Queue(),
            "score": asyncio.Queue(),
        }

    async def run_tasks(self) -> None:
        """Run tasks until cancelled. Raise if the server rejects a request or stays unreachable."""
        try:
            async with asyncio.TaskGroup() as group:
                for kind in self._uploads:
                    group.create_task(self._upload_results(kind))
                while True:
                    for task in await _retry_request(self._claim_tasks):
                        if task.id not in self._open_task_ids:
                            self._open_task_ids.add(task.id)
                            group.create_task(self._run_task(task))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _claim_tasks(self) -> list[Task]:
        try:
            tasks = await self._http.request_model(
                Items[Task],
                "GET",
                f"{self._path}/tasks",
                client_id=self._client_id,
                handler=[compute_handler_key(*handler) for handler in self._code.list_handlers()],
                wait=_WAIT_SECONDS,
            )
        except ApiError, UnavailableError:
            # The lost response may have claimed tasks. With a new ID, those claims expire.
            self._client_id = uuid4()
            raise
        return tasks.items

    async def _run_task(self, task: Task) -> None:
        self._running_count += 1
        self._idle_event.clear()
        result = await self._code.run_task(task)
        self._running_count -= 1
        if not self._running_count:
            self._idle_event.set()
        upload_type = UploadedAnswer if task.kind == "answer" else UploadedScore
        fields = {name: value for name, value in result if name in upload_type.model_fields}
        self._uploads[task.kind].put_nowait(upload_type(task_id=task.id, **fields))

    async def _upload_results(self, kind: str) -> None:
        queue = self._uploads[kind]
        while True:
            batch = [await queue.get()]
            await periodic_tasks.wait_for_event(_BATCH_DELAY_SECONDS, self._idle_event)
            while not queue.empty() and len(batch) < limits.TASKS_PER_REQUEST:
                batch.append(queue.get_nowait())
            await self._upload_batch(f"{self._path}/{kind}s", batch)
            self._open_task_ids.difference_update(upload.task_id for upload in batch)

    async def _upload_batch(self, path: str, batch: list[_Upload]) -> None:
        """Upload `batch`. A result that the server rejects is replaced with that error."""
        items = [upload.model_dump(exclude_defaults=True) for upload in batch]
        try:
            # A server that rejects a body while it is sent cannot deliver its error message.
            if len(json.dumps(items)) > limits.REQUEST_BYTES - 100:
                raise ApiError(413, f"It exceeds the limit of {limits.REQUEST_BYTES:,} bytes.")
            await _retry_request(partial(self._http.request_json, "POST", path, {"items": items}))
        except ApiError as error:
            if error.status not in _INVALID_BODY_STATUSES or (len(batch) == 1 and batch[0].error):
                raise
            if len(batch) == 1:
                message = f"The result was rejected. {error}"
                await self._upload_batch(
                    path, [type(batch[0])(task_id=batch[0].task_id, error=message)]
                )
            else:
                await self._upload_batch(path, batch[: len(batch) // 2])
                await self._upload_batch(path, batch[len(batch) // 2 :])


async def _retry_request[T](send_request: Callable[[], Awaitable[T]]) -> T:
    deadline = None
    while True:
        try:
            return await send_request()
        except (ApiError, UnavailableError) as error:
            deadline = deadline or time.monotonic() + _RETRY_TIMEOUT_SECONDS
            is_transient = not isinstance(error, ApiError) or error.status in _TRANSIENT_STATUSES
            if not is_transient or time.monotonic() > deadline:
                raise
        await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
