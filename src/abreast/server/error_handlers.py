"""Converts exceptions into problem responses."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from abreast.core.errors import AbreastError, DiskFullError, TooManyRequestsError, is_out_of_space
from abreast.core.problems import build_problem_response
from abreast.core.schema import describe_errors


def register_exception_handlers(app: FastAPI) -> None:
    @app.exception_handler(AbreastError)
    async def handle_abreast_error(_: Request, error: AbreastError) -> Response:
        response = build_problem_response(error.status, str(error))
        if isinstance(error, TooManyRequestsError):
            response.headers["Retry-After"] = str(error.retry_after)
        return response

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        if error.status_code == 404 and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("/", 303)  # A browser requested an unknown URL.
        response = build_problem_response(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        return build_problem_response(422, describe_errors(error.errors()))

    @app.exception_handler(OSError)
    async def handle_os_error(request: Request, error: OSError) -> Response:
        """Report a full disk, which can occur because transfers use temporary files."""
        if not is_out_of_space(error):
            raise error
        return await handle_abreast_error(request, DiskFullError("The server's"))

    @app.exception_handler(Exception)
    async def handle_unexpected_error(_: Request, __: Exception) -> Response:
        return build_problem_response(
            500, "An internal error occurred in Abreast. The server's log has the details."
        )
