"""Serves the web UI, with the data for its initial view embedded in the HTML."""

from contextlib import suppress
from pathlib import Path
from typing import override
from uuid import UUID

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from abreast.auth.links import PAGE_PATHS
from abreast.auth.users import CurrentUser
from abreast.core.errors import NotFoundError, UnavailableError
from abreast.core.schema import Output, Page
from abreast.db.pool import DatabaseDep
from abreast.sessions import store, transcript
from abreast.sessions.models import Session, SessionSummary, TranscriptRow

router = APIRouter(tags=["Page"])

_STATIC_DIR = Path(__file__).parents[1] / "static"
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data: blob:; connect-src 'self'; worker-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class BootData(Output):
    """The data that the web UI needs for its initial render."""

    is_admin: bool
    sessions: Page[SessionSummary]
    session: Session | None = None
    rows: Page[TranscriptRow] | None = None


@router.get("/api/boot", operation_id="get_boot")
async def get_boot(
    user: CurrentUser, database: DatabaseDep, session_id: UUID | None = None
) -> BootData:
    async with database.open_user_transaction(user.id) as db:
        boot = BootData(is_admin=user.is_admin, sessions=await store.list_sessions(db))
        if session_id:
            with suppress(NotFoundError):
                boot.session = await store.get_session(db, session_id)
                boot.rows = await transcript.list_rows(db, session_id)
    return boot


@router.get("/", include_in_schema=False)
@router.get("/settings", include_in_schema=False)
@router.get("/account", include_in_schema=False)
@router.get("/team", include_in_schema=False)
@router.get("/usage", include_in_schema=False)
@router.get("/ranking", include_in_schema=False)
@router.get("/experiments", include_in_schema=False)
@router.get("/experiments/{_id}", include_in_schema=False)
@router.get("/experiments/{_id}/vote", include_in_schema=False)
@router.get("/experiments/{_id}/review", include_in_schema=False)
@router.get("/library", include_in_schema=False)
@router.get("/s/{session_id}", include_in_schema=False)
async def serve_index_page(
    user: CurrentUser, database: DatabaseDep, session_id: str | None = None
) -> Response:
    session_uuid = None
    with suppress(ValueError):  # A malformed ID shows the page for a missing session.
        session_uuid = UUID(session_id or "")
    boot = await get_boot(user, database, session_uuid)
    # Escaping prevents the data from closing the script element.
    data = boot.model_dump_json().replace("<", "\\u003c")
    element = f'<script id="boot" type="application/json">{data}</script>'
    html = _read_static_file("index.html").replace("</body>", f"{element}</body>")
    status = 404 if session_id and not boot.session else 200
    return HTMLResponse(html, status, {"content-security-policy": _CONTENT_SECURITY_POLICY})


@router.get("/docs", include_in_schema=False)
async def serve_api_reference() -> Response:
    return HTMLResponse(
        _read_static_file("docs.html"),
        headers={"content-security-policy": _CONTENT_SECURITY_POLICY},
    )


@router.get(PAGE_PATHS["review"], include_in_schema=False)
async def serve_review_page() -> Response:
    return _build_link_page("review.html")


@router.get(PAGE_PATHS["share"], include_in_schema=False)
async def serve_share_page() -> Response:
    return _build_link_page("shared.html")


def _build_link_page(name: str) -> Response:
    """Return a public page without data. Its script reads the token from the URL's fragment."""
    headers = {"content-security-policy": _CONTENT_SECURITY_POLICY, "x-robots-tag": "noindex"}
    return HTMLResponse(_read_static_file(name), headers=headers)


class _ImmutableStaticFiles(StaticFiles):
    @override
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Asset file names contain a content hash, so they can be cached indefinitely. A web worker
        # uses the content security policy sent with its own script.
        response.headers["cache-control"] = "private, max-age=31536000, immutable"
        response.headers["content-security-policy"] = _CONTENT_SECURITY_POLICY
        return response


def create_assets_app() -> ASGIApp:
    return GZipMiddleware(
        _ImmutableStaticFiles(directory=_STATIC_DIR / "assets", check_dir=False), compresslevel=6
    )


def _read_static_file(name: str) -> str:
    try:
        return (_STATIC_DIR / name).read_text("utf-8")
    except FileNotFoundError:
        raise UnavailableError("The page is not built. Start Abreast with scripts/run.") from None
