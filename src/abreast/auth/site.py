"""Host validation, origin validation and cookies."""

from datetime import timedelta
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from abreast.core.config import LOOPBACK_HOSTS, Config
from abreast.core.errors import ForbiddenError

CookieKind = Literal["session", "flow"]


class Site:
    """Applies the host, origin and cookie rules for the URLs that browsers use."""

    def __init__(self, config: Config) -> None:
        self._public_url = config.public_url
        self._public_url_parts = urlsplit(config.public_url or "")
        hostnames = [
            *LOOPBACK_HOSTS,
            config.host,
            *config.allowed_hosts,
            self._public_url_parts.hostname,
        ]
        self._allowed_hosts = {name.lower() for name in hostnames if name}

    def get_base_url(self, request: Request) -> str:
        return self._public_url or f"{request.scope['scheme']}://{request.headers['host']}"

    def validate_request(self, request: Request) -> None:
        """Raise `ForbiddenError` if the host or origin of `request` is not allowed."""
        self._check_host(request)
        self._check_origin(request)

    def get_cookie(self, request: Request, kind: CookieKind) -> str | None:
        return request.cookies.get(self._get_cookie_name(request, kind))

    def set_cookie(
        self,
        request: Request,
        response: Response,
        kind: CookieKind,
        value: str = "",
        ttl: timedelta = timedelta(0),
    ) -> None:
        """Set the `kind` cookie on `response`, or delete it if `value` and `ttl` are omitted."""
        response.set_cookie(
            self._get_cookie_name(request, kind),
            value,
            max_age=int(ttl.total_seconds()),
            httponly=True,
            samesite="lax",
            secure=self._get_external_url(request).scheme == "https",
        )

    def _get_cookie_name(self, request: Request, kind: CookieKind) -> str:
        """Return the name of the `kind` cookie, which includes the external port.

        Browsers share cookies between ports, but two instances on one machine must not share them.
        The port comes from the browser's URL, so it is the same on every node. The `__Host-` prefix
        prevents a sibling subdomain from setting the cookie.
        """
        external_url = self._get_external_url(request)
        prefix = "__Host-" * (external_url.scheme == "https")
        return f"{prefix}abreast_{kind}{external_url.port or ''}"

    def _get_external_url(self, request: Request) -> SplitResult:
        request_url = urlsplit(f"{request.scope['scheme']}://{request.headers.get('host', '')}")
        is_public = self._public_url and request_url.hostname == self._public_url_parts.hostname
        return self._public_url_parts if is_public else request_url

    def _check_host(self, request: Request) -> None:
        """Reject a host name that is not allowed, to prevent DNS rebinding attacks."""
        try:
            external_url = self._get_external_url(request)
            hostname, _ = external_url.hostname, external_url.port  # Reading `port` validates it.
        except ValueError:
            hostname = None
        if hostname not in self._allowed_hosts:
            raise ForbiddenError(
                f"Abreast does not allow the host name {hostname}. "
                "If it should, add the name to the setting `allowed_hosts`."
            )

    def _check_origin(self, request: Request) -> None:
        """Reject cross-origin requests, except top-level navigation by a link."""
        headers = request.headers
        origin = headers.get("origin")
        is_cross_origin = origin not in {None, self._public_url} and (
            str(origin).partition("://")[2] != headers["host"]
        )
        # Browsers omit `Origin` when loading an image or script, but do send `Sec-Fetch-Site`.
        is_embedded = headers.get("sec-fetch-site") in {"cross-site", "same-site"} and not (
            request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        )
        if is_cross_origin or is_embedded:
            raise ForbiddenError("Requests from other origins are refused.")
