"""Scoped links: tokens that grant a guest one reviewer's queue or one share.

Three independent checks confine a guest. `GuestGate` admits a link only to the routes that
`allow_guests` marks. `CurrentUser` rejects a guest. And a guest's transaction carries the link's id
instead of the owner's, so row-level security returns no row, and only the security-definer
functions that verify the link return data.
"""

import secrets
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, Match

from abreast.auth.link_models import DEFAULT_LINK_DAYS
from abreast.auth.site import Site
from abreast.auth.tokens import hash_secret
from abreast.auth.users import Guest, LinkScope
from abreast.core import limits
from abreast.core.errors import ForbiddenError, TooManyRequestsError, UnauthorizedError
from abreast.core.rate_limits import MinuteRateLimiter, compute_retry_seconds
from abreast.core.routing import MAX_BODY_BYTES_KEY, inject_service
from abreast.core.schema import Output
from abreast.db.pool import Connection, Database

LINK_TOKEN_PREFIX = "abreastlink_"  # noqa: S105 - not a secret
PAGE_PATHS: dict[LinkScope, str] = {"review": "/review", "share": "/shared"}
_SCOPE_COLUMNS: dict[LinkScope, str] = {"review": "reviewer_id", "share": "share_id"}
_SCOPES_ATTRIBUTE = "guest_scopes"

LINK_STATUS_SQL = (
    "case when l.id is null or l.revoked_at is not null then 'revoked' "
    "when l.expires_at <= now() then 'expired' else 'active' end"
)
"""The `LinkStatus` of the row `l` of `abreast.links`, which may come from an outer join."""


class IssuedLink(Output):
    url: str
    """The link. Its token is in the fragment, which a browser sends to no server or referrer."""
    token: str
    """The bearer token. Only its hash is stored, so it is returned once."""
    expires_at: datetime


class LinkIssuer:
    """Issues links whose URLs start with the base URL of the current request."""

    def __init__(self, request: Request, site: Annotated[Site, inject_service(Site)]) -> None:
        self._base_url = site.get_base_url(request).rstrip("/")

    async def issue_link(
        self, db: Connection, scope: LinkScope, target_id: UUID, days: int = DEFAULT_LINK_DAYS
    ) -> IssuedLink:
        """Issue a link to the reviewer or share `target_id`, replacing any earlier link to it."""
        token, column = LINK_TOKEN_PREFIX + secrets.token_urlsafe(32), _SCOPE_COLUMNS[scope]
        expires_at = await db.fetchval(
            f"insert into abreast.links ({column}, sha256, expires_at) "  # noqa: S608 - a constant
            f"values ($1, $2, now() + make_interval(days => $3)) on conflict ({column}) do update "
            "set (id, sha256, expires_at, revoked_at, created_at) = "
            "(excluded.id, excluded.sha256, excluded.expires_at, null, now()) returning expires_at",
            *(target_id, hash_secret(token), days),
        )
        url = f"{self._base_url}{PAGE_PATHS[scope]}#{token}"
        return IssuedLink(url=url, token=token, expires_at=expires_at)


LinkIssuerDep = Annotated[LinkIssuer, Depends()]


async def revoke_link(db: Connection, target_id: UUID) -> None:
    """Revoke the link to the reviewer or share `target_id`, if it has one."""
    await db.execute(
        "update abreast.links set revoked_at = now() "
        "where (reviewer_id = $1 or share_id = $1) and revoked_at is null",
        target_id,
    )


def allow_guests[F: Callable[..., object]](*scopes: LinkScope) -> Callable[[F], F]:
    """Open a route to links with one of `scopes`. The route takes a `CurrentPrincipal`."""

    def mark_endpoint(endpoint: F) -> F:
        setattr(endpoint, _SCOPES_ATTRIBUTE, scopes)
        return endpoint

    return mark_endpoint


class GuestGate:
    """Authenticates link tokens, and applies the route check and the limits for guests."""

    def __init__(self, database: Database, routes: Iterable[BaseRoute]) -> None:
        self._database = database
        self._rate_limiter = MinuteRateLimiter(limits.GUEST_REQUESTS_PER_MINUTE)
        self._routes = routes

    @cached_property
    def _marked_routes(self) -> list[tuple[APIRoute, tuple[LinkScope, ...]]]:
        """Return the routes that allow guests. `routes` is first iterated here."""
        return [
            (route, scopes)
            for route in self._routes
            if isinstance(route, APIRoute)
            and (scopes := getattr(route.endpoint, _SCOPES_ATTRIBUTE, None))
        ]

    async def admit_guest(self, request: Request, token: str) -> Guest:
        """Return the guest who holds `token`, or raise if the link does not grant `request`."""
        rows = await self._database.call_function(
            "abreast.authenticate_link($1)", hash_secret(token)
        )
        if not rows:
            raise UnauthorizedError("This link has expired or was revoked. Ask for a new one.")
        guest = Guest(rows[0]["id"], is_admin=False, scope=rows[0]["scope"])
        if (reset_time := self._rate_limiter.count_event(str(guest.id))) is not None:
            retry_seconds = compute_retry_seconds(reset_time)
            raise TooManyRequestsError(
                f"A link may send {limits.GUEST_REQUESTS_PER_MINUTE:,} requests a minute. "
                f"Try again in {retry_seconds} s.",
                retry_seconds,
            )
        if not self.is_route_allowed(request, guest):
            raise ForbiddenError("This link does not grant access to this route.")
        request.scope[MAX_BODY_BYTES_KEY] = limits.GUEST_REQUEST_BYTES
        return guest

    def is_route_allowed(self, request: Request, guest: Guest) -> bool:
        return any(
            guest.scope in scopes and route.matches(request.scope)[0] == Match.FULL
            for route, scopes in self._marked_routes
        )
