"""Receives a file in a request body, and parses it away from the event loop and the pool."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Annotated, Any
from uuid import UUID

from fastapi import Depends, Request

from abreast.auth.users import CurrentUser
from abreast.core import limits
from abreast.core.errors import TooManyRequestsError
from abreast.core.routing import stream_body
from abreast.core.user_queue import UserQueue
from abreast.files import parser_process

_BINARY_CONTENT_SCHEMA = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
}
FILE_BODY_OPENAPI = {"requestBody": {"content": _BINARY_CONTENT_SCHEMA}}

_parser_queue = UserQueue(4)
_upload_counts: Counter[UUID] = Counter()


@dataclass(frozen=True)
class Upload:
    """An uploaded file, and the batches of rows that a parser has read from it."""

    _user_id: UUID
    _input_file: IO[bytes]
    _batch_file: IO[bytes]

    def acquire_slot(self) -> AbstractAsyncContextManager[None]:
        """Wait until the user's earlier uploads have been processed. `run_parser` needs a slot."""
        return _parser_queue.acquire_slot(self._user_id)

    async def run_parser[T](self, parser: parser_process.Parser[T], file_name: str) -> T:
        return await parser_process.run_parser(
            parser, file_name, self._input_file, self._batch_file
        )

    @property
    def is_large(self) -> bool:
        """Whether saving all batches may take longer than an ordinary transaction may last."""
        return os.fstat(self._batch_file.fileno()).st_size > 10 * limits.MEGABYTE

    async def iter_batches(self) -> AsyncIterator[Any]:
        """Yield the batches that the parser wrote."""
        batches = parser_process.read_batches(self._batch_file)
        while batch := await asyncio.to_thread(next, batches, None):
            yield batch


async def _receive_upload(request: Request, user: CurrentUser) -> AsyncIterator[Upload]:
    """Write the request body to a temporary file that has no name, so a crash leaves nothing."""
    if _upload_counts[user.id] >= limits.UPLOADS_PER_USER:
        raise TooManyRequestsError(
            f"A user may have {limits.UPLOADS_PER_USER} uploads in progress. Wait for one to end.",
            retry_after=5,
        )
    _upload_counts[user.id] += 1
    try:
        with TemporaryFile() as input_file, TemporaryFile() as batch_file:
            async for chunk in stream_body(request, limits.LIBRARY_FILE_BYTES, "The file"):
                await asyncio.to_thread(input_file.write, chunk)
            input_file.flush()
            yield Upload(user.id, input_file, batch_file)
    finally:
        _upload_counts[user.id] -= 1


UploadDep = Annotated[Upload, Depends(_receive_upload)]
