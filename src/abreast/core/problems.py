"""Error responses in the format of RFC 9457."""

from http import HTTPStatus

from fastapi import Response
from fastapi.responses import JSONResponse

from abreast.core.schema import Output
from abreast.core.text import sanitize_json

PROBLEM_MEDIA_TYPE = "application/problem+json"


class Problem(Output):
    """An error response body, as defined by RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


def build_problem_response(status: int, detail: str) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=sanitize_json(detail))
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return JSONResponse(body.model_dump(), status, headers, PROBLEM_MEDIA_TYPE)
