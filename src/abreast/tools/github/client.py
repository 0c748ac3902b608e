"""The GitHub HTTP client. It sends the token only to the base URL, and never retries a write."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx2

from abreast.tools.github.rate_limits import GitHubRateLimiter
from abreast.tools.plugin import OutcomeUnknownError, ToolError
from abreast.tools.toolset import truncate_text

_HEADERS = {
    "accept": "application/vnd.github+json",
    "user-agent": "Abreast",
    "x-github-api-version": "2022-11-28",
}
_MAX_CONCURRENT_REQUESTS = 4
_MAX_REDIRECTS = 3
_SETTINGS_LOCATION = "under [github] in abreast.toml"
_TOKEN_HINT = f"An admin can set `token` {_SETTINGS_LOCATION}."
_HINTS_BY_STATUS = {
    401: f"An admin must renew the token: `token` {_SETTINGS_LOCATION}, or GITHUB_TOKEN.",
    403: "The token needs access to this repository's issues and pull requests.",
    404: "Check the repository and the number. A private repository needs a token with access.",
    410: "The issue was deleted, or the repository has issues turned off.",
    422: "Correct the arguments.",
}


@dataclass(frozen=True)
class GitHubResponse:
    response: httpx2.Response

    @property
    def next_page_url(self) -> httpx2.URL | None:
        link = self.response.links.get("next")
        return self.response.url.join(link["url"]) if link else None

    def parse_body[T](self, parser: Callable[[Any], T]) -> T:
        """Apply `parser` to the JSON body. Raise `OutcomeUnknownError` if the body is malformed."""
        try:
            return parser(self.response.json())
        except ValueError, LookupError, TypeError, AttributeError:
            raise OutcomeUnknownError(
                f"The reply is not in GitHub's form. "
                f"An admin can check `base_url` {_SETTINGS_LOCATION}."
            ) from None


class GitHubClient:
    def __init__(self, base_url: str, token: str | None) -> None:
        self._base_url = httpx2.URL(f"{base_url}/")
        self._token = token
        self._rate_limiter = GitHubRateLimiter(
            "" if token else f"With a token it is higher. {_TOKEN_HINT}"
        )
        self._concurrency_limiter = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
        # The HTTP client neither follows redirects nor retries. The caller applies the overall
        # timeout.
        self._http = httpx2.AsyncClient(
            headers=_HEADERS | ({"authorization": f"Bearer {token}"} if token else {}),
            timeout=httpx2.Timeout(None, connect=10),
        )

    async def close_connections(self) -> None:
        await self._http.aclose()

    def build_url(self, path: str, **query: str | int) -> httpx2.URL:
        return self._base_url.join(path).copy_merge_params(query)

    async def get_resource(self, url: httpx2.URL) -> GitHubResponse:
        """Send a GET request to `url`, following up to `_MAX_REDIRECTS` redirects."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._send_with_rate_limit("GET", url)
            if not response.has_redirect_location:
                return self._check_response(response)
            url = url.join(response.headers["location"])
        raise ToolError("GitHub redirected the request too many times.")

    async def write_resource(self, method: str, path: str, body: object) -> GitHubResponse:
        """Send `body` to `path` once, without following redirects."""
        if not self._token:
            raise ToolError(f"Writing to GitHub needs a token. {_TOKEN_HINT}")
        response = await self._send_with_rate_limit(method, self.build_url(path), body)
        # The user approved a write to this URL only, so a redirect is not followed.
        if response.has_redirect_location:
            raise ToolError(
                "The repository or the issue has moved, so nothing was done. "
                "Read it to learn its new place, and write there."
            )
        return self._check_response(response)

    async def _send_with_rate_limit(
        self, method: str, url: httpx2.URL, body: object = None
    ) -> httpx2.Response:
        """Send a request within GitHub's rate limits. A rate-limited read is retried once."""
        if not str(url).startswith(str(self._base_url)):
            raise ToolError(
                f"GitHub pointed to {url.host}, outside `base_url` {_SETTINGS_LOCATION}. "
                "That was not followed."
            )
        quota = "search" if url.path.startswith(f"{self._base_url.path}search/") else "core"
        is_write = method != "GET"
        for _ in range(1 if is_write else 2):
            async with self._concurrency_limiter:
                await self._rate_limiter.wait_for_quota(quota, is_write=is_write)
                response = await self._send_request(method, url, body)
                if not self._rate_limiter.record_response(quota, response):
                    return response
        raise self._rate_limiter.build_error(quota)

    async def _send_request(self, method: str, url: httpx2.URL, body: object) -> httpx2.Response:
        try:
            return await self._http.request(method, url, json=body)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise ToolError(
                f"Could not reach GitHub at {url.host} ({str(error) or 'timed out'}), so nothing "
                f"was done. Check the network, and `base_url` {_SETTINGS_LOCATION}."
            ) from None
        except httpx2.RequestError:
            raise OutcomeUnknownError("The connection to GitHub broke before its reply.") from None

    def _check_response(self, response: httpx2.Response) -> GitHubResponse:
        """Wrap a successful `response`, or raise `ToolError` with the token redacted."""
        if response.is_success:
            return GitHubResponse(response)
        github_message = _extract_error_message(response)
        if self._token:
            github_message = github_message.replace(self._token, "[token]")
        github_message = truncate_text(github_message, 1000).rstrip(".")
        error_message = f"GitHub answered {response.status_code}: {github_message}."
        if response.is_server_error:
            raise OutcomeUnknownError(f"{error_message} The fault is on its side.")
        lacks_token = not self._token and response.status_code in (401, 403)
        hint = _TOKEN_HINT if lacks_token else _HINTS_BY_STATUS.get(response.status_code, "")
        raise ToolError(f"{error_message} {hint}".strip())


def _extract_error_message(response: httpx2.Response) -> str:
    """Return GitHub's error message and field errors, or else the HTTP reason phrase."""
    try:
        error_body = response.json()
        return "; ".join(
            [error_body["message"], *map(_format_error_detail, error_body.get("errors", []))]
        )
    except ValueError, LookupError, TypeError, AttributeError:
        return response.reason_phrase


def _format_error_detail(error: str | dict[str, str]) -> str:
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field')} is {error.get('code')}"
