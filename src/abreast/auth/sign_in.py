"""Creates browser sessions from a sign-in link, a submitted token or an identity provider."""

import secrets
from datetime import timedelta
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from abreast.auth.provider import AuthorizationFlow, IdentityProvider
from abreast.auth.site import Site
from abreast.auth.tokens import SESSION_TTL, TokenStore
from abreast.core import limits
from abreast.core.errors import AbreastError, UnauthorizedError
from abreast.core.routing import read_body

_FORM_PATH, _START_PATH, _CALLBACK_PATH = "/sign-in", "/sign-in/start", "/sign-in/callback"
_TICKET_PATH = "/sign-in/ticket"
_PAGE_TEMPLATE = Template(Path(__file__).with_suffix(".html").read_text())
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)
_FLOW_TTL = timedelta(minutes=15)


class SignInHandler:
    def __init__(self, site: Site, tokens: TokenStore, provider: IdentityProvider | None) -> None:
        self._site = site
        self._tokens = tokens
        self._provider = provider

    async def handle_request(self, request: Request) -> Response | None:
        """Return the response to a sign-in request, or None for any other request."""
        path = request.scope["path"]
        try:
            if path == _FORM_PATH:
                is_post = request.method == "POST"
                return (
                    await self._handle_form(request) if is_post else self.render_page(request, 200)
                )
            if path == "/" and "token" in request.query_params:
                return await self._handle_link(request)
            if path == _TICKET_PATH and request.method == "POST":
                return await self._issue_ticket(request)
            if self._provider and path == _START_PATH:
                return await self._start_flow(request, self._provider)
            if self._provider and path == _CALLBACK_PATH:
                return await self._handle_callback(request, self._provider)
        except AbreastError as error:
            return self.render_page(request, error.status, str(error))
        return None

    def render_page(self, request: Request, status: int, error: str = "") -> Response:
        """Render the sign-in page with the HTTP `status` and an optional `error` message."""
        html = _PAGE_TEMPLATE.substitute(
            mode="team" if self._provider else "alone",
            open="" if self._provider and request.method != "POST" else "open",
            provider=escape(self._provider.name if self._provider else ""),
            start_url=escape(self._site.get_base_url(request) + _START_PATH),
            error=escape(error),
        )
        return HTMLResponse(html, status, {"content-security-policy": _CONTENT_SECURITY_POLICY})

    async def _handle_form(self, request: Request) -> Response:
        body = await read_body(request, limits.MEGABYTE, "The form")
        token = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
        return await self._exchange_token(request, token.strip())

    async def _handle_link(self, request: Request) -> Response:
        """Sign in with the owner's token or a ticket from the `token` query parameter.

        Other tokens are rejected, because a user could otherwise send a link that signs a colleague
        in to the sender's account (login CSRF).
        """
        credential = request.query_params["token"].strip()
        token = (
            credential
            if self._tokens.is_owner_token(credential)
            else await self._tokens.redeem_ticket(credential)
        )
        if token:
            return await self._exchange_token(request, token)
        session = self._site.get_cookie(request, "session")
        if session and await self._tokens.authenticate_session(session):
            return RedirectResponse("/", 303)  # The browser opened the same link again.
        raise UnauthorizedError(
            "That link has expired or has been used. Run `abreast link` for a new one."
        )

    async def _issue_ticket(self, request: Request) -> Response:
        """Exchange the owner's bearer token for the ticket of a single-use link."""
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not self._tokens.is_owner_token(token):
            raise UnauthorizedError("A sign-in link requires the owner's token.")
        return PlainTextResponse(await self._tokens.issue_ticket(), 201)

    async def _exchange_token(self, request: Request, token: str | None) -> Response:
        user = await self._tokens.authenticate_token(token) if token else None
        if user is None:
            raise UnauthorizedError("That token is not valid for this lab.")
        return self._redirect_with_session(
            request, await self._tokens.open_session(user, parent_token=token)
        )

    async def _start_flow(self, request: Request, provider: IdentityProvider) -> Response:
        flow = self._create_flow(request, secrets.token_urlsafe(32))
        response = RedirectResponse(await provider.create_authorization_url(flow), 303)
        self._site.set_cookie(request, response, "flow", flow.secret, _FLOW_TTL)
        return response

    async def _handle_callback(self, request: Request, provider: IdentityProvider) -> Response:
        query, secret = request.query_params, self._site.get_cookie(request, "flow")
        if not secret:
            raise UnauthorizedError(
                "This sign-in has expired, or was started in another browser. Try again."
            )
        if "error" in query:
            cause = query.get("error_description", query["error"])[:200]
            raise UnauthorizedError(f"{provider.name} did not sign you in: {cause}")
        user = await provider.complete_sign_in(self._create_flow(request, secret), query)
        response = self._redirect_with_session(request, await self._tokens.open_session(user))
        self._site.set_cookie(request, response, "flow")
        return response

    def _create_flow(self, request: Request, secret: str) -> AuthorizationFlow:
        return AuthorizationFlow(secret, self._site.get_base_url(request) + _CALLBACK_PATH)

    def _redirect_with_session(self, request: Request, session_secret: str) -> Response:
        response = RedirectResponse("/", 303)
        self._site.set_cookie(request, response, "session", session_secret, SESSION_TTL)
        return response
