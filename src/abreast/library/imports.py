"""Routes that import a file from the request body."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from abreast.auth.users import CurrentUser
from abreast.core.errors import AbreastError
from abreast.core.routing import create_api_router
from abreast.core.text import sanitize_text
from abreast.db.pool import DatabaseDep
from abreast.library import file_import, items
from abreast.library.file_import import ImportOptions, ImportPreview
from abreast.library.indexer import IndexerDep
from abreast.library.models import ImportProgress, NewItem, SkippedRow
from abreast.library.uploads import FILE_BODY_OPENAPI, UploadDep

router = create_api_router("Library")


class _JsonLinesResponse(StreamingResponse):
    media_type = "application/jsonl"


ImportOptionsQuery = Annotated[ImportOptions, Query()]


@router.post(
    "/library/import/preview",
    openapi_extra=FILE_BODY_OPENAPI,
)
async def preview_import(options: ImportOptionsQuery, upload: UploadDep) -> ImportPreview:
    """Show how a file would be imported, without saving anything."""
    async with upload.acquire_slot():
        return await upload.run_parser(
            partial(file_import.preview_file, options=options), options.name
        )


@router.post(
    "/library/import",
    openapi_extra=FILE_BODY_OPENAPI,
    response_class=_JsonLinesResponse,
    responses={200: {"model": ImportProgress}},
)
async def import_file(
    options: ImportOptionsQuery,
    upload: UploadDep,
    user: CurrentUser,
    database: DatabaseDep,
    indexer: IndexerDep,
) -> _JsonLinesResponse:
    """Import a file, and stream one JSON line of progress after each batch.

    Items that the owner already has are skipped.
    """
    owner = items.resolve_owner(user, shared=options.shared)
    # Parse the whole file first, so that a malformed file adds no items.
    async with upload.acquire_slot():
        total, unused_columns = await upload.run_parser(
            partial(file_import.parse_file, options=options), options.name
        )

    async def stream_progress() -> AsyncIterator[str]:
        progress = ImportProgress(total=total, unused_columns=unused_columns)
        yield progress.model_dump_json() + "\n"
        async for batch in upload.iter_batches():
            new_items = [entry for entry in batch if isinstance(entry, NewItem)]
            progress.skipped = [entry for entry in batch if isinstance(entry, SkippedRow)]
            try:
                async with upload.acquire_slot(), database.open_user_transaction(user.id) as db:
                    added_count = await items.insert_new_items(
                        db, new_items, owner, sanitize_text(options.name)
                    )
            except AbreastError as error:
                progress.error = str(error)
            else:
                indexer.notify_item_saved(user.id, is_bulk=total > file_import.ROWS_PER_BATCH)
                progress.read += len(batch)
                progress.added += added_count
                progress.duplicates += len(new_items) - added_count
            yield progress.model_dump_json() + "\n"
            if progress.error:
                return

    return _JsonLinesResponse(stream_progress(), headers={"x-accel-buffering": "no"})
