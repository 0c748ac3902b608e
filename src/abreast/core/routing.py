"""Helpers for HTTP routes: request body parsing, router creation and service injection."""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, override

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from abreast.core import limits
from abreast.core.errors import (
    AbreastError,
    InvalidInputError,
    TooLargeError,
)
from abreast.core.problems import PROBLEM_MEDIA_TYPE, Problem
from abreast.core.text import parse_json

MAX_BODY_BYTES_KEY = "max_body_bytes"
"""The key in a request's ASGI scope that lowers the size limit of its JSON body."""


async def stream_body(request: Request, max_bytes: int, subject: str) -> AsyncIterator[bytes]:
    """Yield the request body in chunks, raising `TooLargeError` if it exceeds `max_bytes`.

    If `Content-Length` exceeds the limit, the body is rejected without being read. `subject` names
    the body in the error message.
    """
    size = 0
    if int(request.headers.get("content-length", 0)) <= max_bytes:
        try:
            async for chunk in request.stream():
                if (size := size + len(chunk)) > max_bytes:
                    break
                yield chunk
            else:
                return
        except ClientDisconnect:
            raise InvalidInputError("The client disconnected during the upload.") from None
    megabytes = max_bytes / limits.MEGABYTE
    formatted_limit = f"{megabytes:g} MB" if megabytes < 1024 else f"{megabytes / 1024:g} GB"
    raise TooLargeError(f"{subject} is larger than the limit of {formatted_limit}.")


async def read_body(request: Request, max_bytes: int, subject: str) -> bytes:
    """Return the whole request body, raising `TooLargeError` if it exceeds `max_bytes`."""
    return b"".join([chunk async for chunk in stream_body(request, max_bytes, subject)])


class _SanitizedRequest(Request):
    """A request that limits the size of its body and sanitizes its JSON.

    It raises `HTTPException`, the only exception that FastAPI propagates while reading a body.
    """

    _limited_body: bytes | None = None

    @override
    async def body(self) -> bytes:
        if self._limited_body is None:
            max_bytes = self.scope.get(MAX_BODY_BYTES_KEY, limits.REQUEST_BYTES)
            try:
                self._limited_body = await read_body(self, max_bytes, "The request")
            except AbreastError as error:
                raise HTTPException(error.status, str(error)) from None
        return self._limited_body

    @override
    async def json(self) -> Any:
        try:
            return parse_json(await self.body())
        except AbreastError as error:
            raise HTTPException(error.status, str(error)) from None
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}") from None


class _SanitizingRoute(APIRoute):
    """A route that sanitizes every JSON body before its handler receives it."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_sanitized_request(request: Request) -> Response:
            return await handler(_SanitizedRequest(request.scope, request.receive))

        return handle_sanitized_request


def create_api_router(tag: str) -> APIRouter:
    """Create a router under `/api` that sanitizes JSON bodies and has the OpenAPI tag `tag`."""
    return APIRouter(
        prefix="/api",
        tags=[tag],
        route_class=_SanitizingRoute,
        responses={
            "4XX": {"model": Problem, "description": f"An error, as `{PROBLEM_MEDIA_TYPE}`"}
        },
        generate_unique_id_function=lambda route: route.name,
    )


def inject_service(service_type: type) -> Any:
    """Return a dependency on the `service_type` singleton registered in `server/application.py`."""

    async def get_service(request: Request) -> Any:
        return request.app.state.services[service_type]

    return Depends(get_service)
