"""Upload and download of prompt attachments: images, PDFs and text files."""

from typing import Annotated
from urllib.parse import quote
from uuid import UUID

import asyncpg
from fastapi import Query, Request, Response

from abreast.auth.users import CurrentUser
from abreast.core import limits
from abreast.core.errors import NotFoundError
from abreast.core.routing import create_api_router, read_body
from abreast.core.text import sanitize_text
from abreast.db.pool import Connection, DatabaseDep
from abreast.files.media_types import IMAGE_MEDIA_TYPES, detect_media_type
from abreast.sessions.models import Attachment

router = create_api_router("Attachments")

_BINARY_CONTENT_SCHEMA = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
}


async def save_attachment(db: Connection, name: str, data: bytes) -> Attachment:
    media_type = detect_media_type(name, data)
    attachment_id = await db.fetchval(
        "insert into attachments (name, media_type, data) values ($1, $2, $3) returning id",
        *(name, media_type, data),
    )
    return Attachment(id=attachment_id, name=name, media_type=media_type, size=len(data))


@router.post(
    "/attachments",
    status_code=201,
    openapi_extra={"requestBody": {"content": _BINARY_CONTENT_SCHEMA}},
)
async def upload_attachment(
    name: Annotated[str, Query(min_length=1, max_length=255)],
    request: Request,
    user: CurrentUser,
    database: DatabaseDep,
) -> Attachment:
    """Upload the request body as a file. If no prompt uses it, it is deleted after 30 days."""
    name = sanitize_text(name)
    data = await read_body(request, limits.ATTACHMENT_BYTES, name)
    async with database.open_user_transaction(user.id) as db:
        return await save_attachment(db, name, data)


@router.get("/attachments/{attachment_id}", response_class=Response)
async def download_attachment(
    attachment_id: UUID, user: CurrentUser, database: DatabaseDep
) -> Response:
    async with database.open_user_transaction(user.id) as db:
        row = await db.fetchrow("select * from attachments where id = $1", attachment_id)
    return build_attachment_response(row)


def build_attachment_response(row: asyncpg.Record | None) -> Response:
    """Return the download of a row with `name`, `media_type` and `data`."""
    if row is None:
        raise NotFoundError("attachment")
    disposition_type = "inline" if row["media_type"] in IMAGE_MEDIA_TYPES else "attachment"
    disposition = f"{disposition_type}; filename*=UTF-8''{quote(row['name'], safe='')}"
    return Response(row["data"], 200, {"content-disposition": disposition}, row["media_type"])
