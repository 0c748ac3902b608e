"""Middleware that runs before every route, so that new routes require authentication by default."""

import asyncio
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from abreast.auth.links import LINK_TOKEN_PREFIX, PAGE_PATHS, GuestGate
from abreast.auth.provider import IdentityProvider
from abreast.auth.sign_in import SignInHandler
from abreast.auth.site import Site
from abreast.auth.tokens import TokenStore
from abreast.auth.users import User
from abreast.core.errors import (
    AbreastError,
    ForbiddenError,
    StatementTimeoutError,
    TooManyRequestsError,
    UnauthorizedError,
    UnavailableError,
)
from abreast.core.problems import build_problem_response

_SECURITY_HEADERS = {
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'; sandbox",
}
_PUBLIC_PATHS = {"/healthz", *PAGE_PATHS.values()}


class _AccessRevoked(BaseException):
    """Aborts a streaming route whose user has lost access.

    It does not derive from `Exception`, so error handlers do not treat it as a failure.
    """


class AuthMiddleware:
    """Authenticates requests, adds security headers and closes streams on revocation."""

    def __init__(
        self,
        app: ASGIApp,
        site: Site,
        tokens: TokenStore,
        guest_gate: GuestGate,
        provider: IdentityProvider | None,
        access_check_seconds: float,
    ) -> None:
        self._app = app
        self._site = site
        self._tokens = tokens
        self._guest_gate = guest_gate
        self._provider = provider
        self._access_check_seconds = access_check_seconds
        self._sign_in_handler = SignInHandler(site, tokens, provider)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        revocation_task: asyncio.Task[None] | None = None

        async def send_message(message: Message) -> None:
            nonlocal revocation_task
            if message["type"] == "http.response.start":
                response_headers = dict(message["headers"])
                default_headers = [
                    pair for pair in _SECURITY_HEADERS.items() if pair[0] not in response_headers
                ]
                message["headers"] = [*message["headers"], *default_headers]
                if response_headers.get(b"content-type", b"").startswith(b"text/event-stream"):
                    revocation_task = asyncio.create_task(self._wait_for_revocation(request))
            elif revocation_task and revocation_task.done():
                raise _AccessRevoked
            await send(message)

        try:
            early_response = await self._authenticate_request(request)
        except AbreastError as error:
            early_response = build_problem_response(error.status, str(error))
            if isinstance(error, TooManyRequestsError):
                early_response.headers["retry-after"] = str(error.retry_after)
        try:
            await (early_response or self._app)(scope, receive, send_message)
        except* _AccessRevoked:
            await send({"type": "http.response.body"})
        finally:
            if revocation_task:
                revocation_task.cancel()

    async def _authenticate_request(self, request: Request) -> Response | None:
        """Store the user in the request scope, or return a response that bypasses the app."""
        self._site.validate_request(request)
        # The pages of links and the assets are static files, which hold no user data.
        if (path := request.scope["path"]) in _PUBLIC_PATHS or path.startswith("/assets/"):
            return None
        if (token := _get_bearer_token(request)) and token.startswith(LINK_TOKEN_PREFIX):
            request.scope["user"] = await self._guest_gate.admit_guest(request, token)
            return None
        if response := await self._sign_in_handler.handle_request(request):
            return response
        if user := await self._resolve_user(request):
            request.scope["user"] = user
            return None
        if "text/html" in request.headers.get("accept", ""):
            return self._sign_in_handler.render_page(request, 401)
        raise UnauthorizedError(
            "Sign in, or send `Authorization: Bearer TOKEN`. "
            "The owner's token is the file `token` in the data directory."
        )

    async def _resolve_user(self, request: Request) -> User | None:
        if (token := _get_bearer_token(request)) is None:
            session = self._site.get_cookie(request, "session")
            return await self._tokens.authenticate_session(session) if session else None
        if self._provider and token.count(".") == 2 and not self._tokens.is_owner_token(token):
            return await self._provider.authenticate_token(token)
        return await self._tokens.authenticate_token(token)

    async def _wait_for_revocation(self, request: Request) -> None:
        """Poll the credentials of `request`, and return once they no longer grant access.

        An event stream may stay open for days. It survives an outage, but not a revocation.
        """
        with suppress(ForbiddenError):
            while True:
                await asyncio.sleep(self._access_check_seconds)
                with suppress(UnavailableError, StatementTimeoutError):
                    if not await self._resolve_user(request):
                        return


def _get_bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None
