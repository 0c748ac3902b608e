"""The client's HTTP transport, and its conversion of error responses to exceptions."""

import io
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import aiohttp
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from abreast.core import limits
from abreast.core.errors import AbreastError, InvalidInputError, TooLargeError, UnavailableError
from abreast.core.schema import Page

Json = dict[str, Any]
Body = Mapping[str, Any] | BaseModel | io.BufferedIOBase | None
# The server sends a heartbeat on each stream every three seconds, so a read timeout means that it
# is unreachable.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)


class ApiError(AbreastError):
    """An error response from the server. The exception's message is the response's `detail`."""

    def __init__(self, status: int, detail: str, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.retry_after = retry_after
        """The number of seconds to wait before retrying, if `status` is 429."""


class HttpClient:
    """Sends authenticated requests through a lazily created `aiohttp` session."""

    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInputError("`url` must start with http:// or https://.")
        self.url = url.rstrip("/")
        self._headers = {"authorization": f"Bearer {token.strip()}"}
        self._session: aiohttp.ClientSession | None = None

    async def close_session(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def request_json(self, method: str, path: str, body: Body = None, **query: object) -> Any:
        """Send a request, and return its decoded JSON response, or None if the body is empty."""
        async with self.open_response(method, path, body, query) as response:
            return json.loads(await response.read() or "null")

    async def request_model[M: BaseModel](
        self, model_type: type[M], method: str, path: str, body: Body = None, **query: object
    ) -> M:
        """Send a request, and return its response parsed as `model_type`."""
        async with self.open_response(method, path, body, query) as response:
            return model_type.model_validate_json(await response.read())

    async def iter_pages[M: BaseModel](
        self, page_type: type[Page[M]], path: str, **query: object
    ) -> AsyncIterator[list[M]]:
        """Yield the items of each page of `path`, from the newest page to the oldest."""
        page = await self.request_model(page_type, "GET", path, None, **query)
        yield page.items
        while page.before is not None:
            query["before"] = page.before
            page = await self.request_model(page_type, "GET", path, None, **query)
            yield page.items

    @asynccontextmanager
    async def open_response(
        self,
        method: str,
        path: str,
        body: Body = None,
        query: Mapping[str, object] | None = None,
        accept: str = "*/*",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield its response with the body unread.

        A status of 300 or above raises `ApiError`, and a connection error raises
        `UnavailableError`. Entries of `query` whose value is None are omitted.
        """
        self._session = self._session or aiohttp.ClientSession(timeout=_TIMEOUT)
        params = {name: value for name, value in (query or {}).items() if value is not None}
        url = self.url + path + (f"?{urlencode(params, True, errors='replace')}" if params else "")
        data: object = body
        if isinstance(body, Mapping | BaseModel):
            data = aiohttp.JsonPayload(body, dumps=_serialize_json)
        headers = self._headers | {"accept": accept}
        try:
            async with self._session.request(
                method, url, data=data, headers=headers, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    raise await self._parse_error(response)
                yield response
        except aiohttp.ClientError as error:
            raise UnavailableError(f"The connection to {self.url} failed: {error}") from error

    async def _parse_error(self, response: aiohttp.ClientResponse) -> ApiError:
        # Any other content type comes from a proxy, or from a server that is not Abreast.
        if response.content_type != "application/problem+json":
            return ApiError(
                response.status, f"{self.url} answered {response.status} {response.reason}."
            )
        retry_after = response.headers.get("retry-after", "")
        detail = (await response.json())["detail"]
        return ApiError(
            response.status, detail, int(retry_after) if retry_after.isdigit() else None
        )


def _serialize_json(body: object) -> str:
    return json.dumps(body, default=to_jsonable_python)


def extract_id(reference: Any) -> UUID:
    """Return the UUID of `reference`, which is an object with an `id`, a UUID or its string.

    Any other value raises `InvalidInputError`, so that it cannot be inserted into a URL path.
    """
    try:
        return UUID(str(getattr(reference, "id", reference)))
    except ValueError:
        raise InvalidInputError(f"{str(reference)[:100]!r} is not an id.") from None


def open_upload_file(file: Path | str) -> io.BufferedReader:
    """Open `file` for upload, or raise `TooLargeError` if it exceeds the size limit.

    The client checks the size, because a server that rejects a body during the upload cannot
    deliver its error message.
    """
    if Path(file).stat().st_size > limits.LIBRARY_FILE_BYTES:
        limit = limits.LIBRARY_FILE_BYTES // limits.MEGABYTE
        raise TooLargeError(f"The file is larger than the limit of {limit} MB. Split it.")
    return Path(file).open("rb")
