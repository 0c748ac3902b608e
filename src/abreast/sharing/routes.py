"""Defines the routes that preview, create, list, revoke and serve share links."""

from typing import Any
from uuid import UUID

from asyncpg import ForeignKeyViolationError
from fastapi import Response

from abreast.auth.links import LinkIssuerDep, allow_guests
from abreast.auth.users import CurrentPrincipal, CurrentUser
from abreast.core import limits
from abreast.core.errors import ConflictError, NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Items
from abreast.db.pool import Connection, DatabaseDep
from abreast.db.queries import load_queries
from abreast.exports.downloads import build_openapi_content
from abreast.exports.transfer_queue import TransferQueueDep
from abreast.sharing.models import IssuedShare, NewShare, Share, SharePreview, SnapshotOptions
from abreast.sharing.snapshots import render_snapshot

router = create_api_router("Shares")

_SQL = load_queries(__file__)


async def _insert_snapshot(db: Connection, options: SnapshotOptions, html: bytes) -> Any:
    arguments = options.session_id, options.experiment_id, sorted(set(options.omit)), html
    try:
        return await db.fetchrow(_SQL["insert_snapshot"], *arguments)
    except ForeignKeyViolationError:  # The source was deleted during rendering.
        raise NotFoundError("session" if options.session_id else "experiment") from None


@router.post("/shares/preview")
async def preview_share(
    options: SnapshotOptions, user: CurrentUser, database: DatabaseDep, queue: TransferQueueDep
) -> SharePreview:
    """Render a snapshot without a link. Only the user's latest few previews are kept."""
    async with queue.acquire_slot(user.id):
        html = await render_snapshot(database, user.id, options)
        async with database.open_user_transaction(user.id) as db:
            await db.execute(_SQL["delete_old_previews"], limits.SHARE_PREVIEWS_PER_USER - 1)
            row = await _insert_snapshot(db, options, html)
    return SharePreview(id=row["id"], html=html.decode())


@router.post("/shares", status_code=201)
async def create_share(
    new_share: NewShare,
    user: CurrentUser,
    database: DatabaseDep,
    queue: TransferQueueDep,
    issuer: LinkIssuerDep,
) -> IssuedShare:
    """Create a link to a read-only snapshot of a session or of an experiment's report."""
    async with queue.acquire_slot(user.id):
        async with database.open_user_transaction(user.id) as db:
            if await db.fetchval(_SQL["count_shares"]) >= limits.SHARES_PER_USER:
                raise ConflictError(
                    f"A user may have {limits.SHARES_PER_USER:,} share links. Delete one first."
                )
        html = None if new_share.preview_id else await render_snapshot(database, user.id, new_share)
        async with database.open_user_transaction(user.id) as db:
            if html:
                row = await _insert_snapshot(db, new_share, html)
            elif not (row := await db.fetchrow(_SQL["copy_snapshot"], new_share.preview_id)):
                raise NotFoundError("preview")
            link = await issuer.issue_link(db, "share", row["id"], new_share.expires_in_days)
    return IssuedShare(**row, **dict(link))


@router.get("/shares")
async def list_shares(
    user: CurrentUser,
    database: DatabaseDep,
    session_id: UUID | None = None,
    experiment_id: UUID | None = None,
) -> Items[Share]:
    """List the user's share links, newest first, including expired ones."""
    async with database.open_user_transaction(user.id) as db:
        rows = await db.fetch(_SQL["list_shares"], session_id, experiment_id)
    return Items[Share](items=[Share(**row) for row in rows])


@router.delete("/shares/{share_id}", status_code=204)
async def delete_share(share_id: UUID, user: CurrentUser, database: DatabaseDep) -> None:
    """Revoke a share link, and delete its snapshot."""
    async with database.open_user_transaction(user.id) as db:
        if not await db.fetchval(_SQL["delete_share"], share_id):
            raise NotFoundError("share")


@router.get("/shared", response_class=Response, responses={200: build_openapi_content("html")})
@allow_guests("share")
async def get_shared_snapshot(principal: CurrentPrincipal, database: DatabaseDep) -> Response:
    """Return the snapshot of the share link whose token authenticates the request."""
    async with database.open_user_transaction(principal.id) as db:
        html = await db.fetchval("select abreast.get_shared_html()")
    if html is None:
        raise NotFoundError("share")
    headers = {"cache-control": "no-store", "content-security-policy": "sandbox"}
    return Response(html, headers=headers, media_type="text/html")
