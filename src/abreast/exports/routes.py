"""Defines the HTTP routes that export sessions and user data, and import archives."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import Annotated, BinaryIO
from uuid import UUID

from fastapi import Query, Request, Response

from abreast.auth.users import CurrentUser
from abreast.core import limits
from abreast.core.errors import InvalidInputError, SealedError, UnavailableError, is_out_of_space
from abreast.core.routing import create_api_router, stream_body
from abreast.core.schema import Items
from abreast.db.pool import DatabaseDep
from abreast.exports import snapshot
from abreast.exports.downloads import (
    FILE_TYPES,
    DownloadResponse,
    ExportFormat,
    build_openapi_content,
)
from abreast.exports.importer import import_archive
from abreast.exports.reader import read_archive
from abreast.exports.redaction import OmittedPart
from abreast.exports.transfer_queue import TransferQueueDep
from abreast.sessions.models import SessionSummary
from abreast.sessions.store import get_session
from abreast.votes.blindness import mark_all_authors_shown

router = create_api_router("Exports")

ImportResult = Items[SessionSummary]


@contextmanager
def open_temporary_file() -> Iterator[BinaryIO]:
    """Yield a temporary file, and close it only if the block raises an exception.

    Otherwise the caller or a `DownloadResponse` must close it.
    """
    try:
        with ExitStack() as cleanup_stack:
            yield cleanup_stack.enter_context(TemporaryFile())
            cleanup_stack.pop_all()
    except OSError as error:
        if is_out_of_space(error):
            raise UnavailableError("The server's temporary directory (TMPDIR) is full.") from error
        raise


@router.get(
    "/sessions/{session_id}/export",
    response_class=Response,
    responses={200: build_openapi_content(*FILE_TYPES)},
)
async def export_session(
    session_id: UUID,
    user: CurrentUser,
    database: DatabaseDep,
    queue: TransferQueueDep,
    format: ExportFormat = "json",
    omit: Annotated[list[OmittedPart] | None, Query()] = None,
) -> Response:
    """Export a session.

    JSON contains the whole session and can be imported. The other formats contain only the active
    branch. `omit` names the parts to leave out of HTML.
    """
    if omit and format != "html":
        raise InvalidInputError(f"omit applies only to format=html, not to format={format}.")
    with open_temporary_file() as file:
        async with (
            queue.acquire_slot(user.id),
            snapshot.open_snapshot_transaction(database, user.id) as db,
        ):
            session = await get_session(db, session_id)
            if session.sealed_prompt_id:
                raise SealedError
            if format == "json":
                await snapshot.write_archive(db, session_id, file)
            else:
                await snapshot.write_active_branch(
                    db, session, file, with_images=format == "html", omit=omit or ()
                )
        return DownloadResponse(
            file, session.title, *FILE_TYPES[format], None if format == "json" else format
        )


@router.get("/export", response_class=Response, responses={200: build_openapi_content("json")})
async def export_user_data(
    user: CurrentUser, database: DatabaseDep, queue: TransferQueueDep
) -> Response:
    """Export all the user's data as one JSON file. Sealed answers are included, encoded."""
    async with database.open_user_transaction(user.id) as db:
        await mark_all_authors_shown(db)
    with open_temporary_file() as file:
        async with (
            queue.acquire_slot(user.id),
            snapshot.open_snapshot_transaction(database, user.id) as db,
        ):
            await snapshot.write_archive(db, None, file)
        return DownloadResponse(file, f"export {datetime.now(UTC).date()}", *FILE_TYPES["json"])


@router.post(
    "/import",
    status_code=201,
    openapi_extra={"requestBody": build_openapi_content("json")},
)
async def import_sessions(
    request: Request, user: CurrentUser, database: DatabaseDep, queue: TransferQueueDep
) -> ImportResult:
    """Import the JSON export in the request body atomically, under new ids."""
    with open_temporary_file() as upload, upload, TemporaryFile() as batch_file:
        async for chunk in stream_body(request, limits.IMPORT_BYTES, "The file"):
            await asyncio.to_thread(upload.write, chunk)
        upload.seek(0)
        async with queue.acquire_slot(user.id):
            archive = await read_archive(upload, batch_file)
            return ImportResult(items=await import_archive(database, user.id, archive))
