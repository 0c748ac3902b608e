"""Creates a FastAPI app with Abreast's settings and error handlers, for any set of routers."""

from collections.abc import Iterable
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer

from abreast.server.error_handlers import register_exception_handlers


def create_partial_api(routers: Iterable[APIRouter]) -> FastAPI:
    api = FastAPI(
        title="Abreast",
        version=version("abreast"),
        docs_url=None,  # FastAPI's two documentation pages load assets from a CDN.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    register_exception_handlers(api)
    # `AuthMiddleware` checks the token. This dependency only declares the scheme in the OpenAPI
    # document.
    security_dependencies = [Depends(HTTPBearer(auto_error=False))]
    for router in routers:
        api.include_router(router, dependencies=security_dependencies)
    return api
