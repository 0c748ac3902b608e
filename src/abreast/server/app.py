"""The full API, with all routers in the order in which they are matched."""

from typing import Literal

from fastapi import FastAPI

from abreast.auth import account, team
from abreast.db.pool import DatabaseDep
from abreast.experiments import comparison_routes, task_routes
from abreast.experiments import routes as experiment_routes
from abreast.experiments.calibration import routes as calibration_routes
from abreast.experiments.iteration import routes as iteration_routes
from abreast.experiments.pooled import routes as pooled_routes
from abreast.exports import experiment_files
from abreast.exports import experiments as experiment_exports
from abreast.exports import routes as export_routes
from abreast.judge import routes as opinion_routes
from abreast.library import imports, suggestions
from abreast.library import routes as library_routes
from abreast.protocols.ai_sdk import routes as ai_sdk_routes
from abreast.providers import routes as provider_routes
from abreast.review import routes as reviewer_routes
from abreast.server import web_ui
from abreast.server.partial_api import create_partial_api
from abreast.sessions import attachments, chat_routes, presets
from abreast.sessions import routes as session_routes
from abreast.sharing import routes as share_routes
from abreast.tools import routes as tool_routes
from abreast.turns import routes as turn_routes
from abreast.turns.engine import TurnEngineDep
from abreast.usage import metrics as metric_routes
from abreast.usage import routes as usage_routes
from abreast.votes import ranking_routes, routes

ROUTERS = (
    session_routes.router,
    turn_routes.router,
    routes.router,
    chat_routes.router,
    attachments.router,
    presets.router,
    library_routes.router,
    imports.router,
    suggestions.router,
    experiment_routes.router,
    iteration_routes.router,
    comparison_routes.router,
    pooled_routes.router,
    calibration_routes.router,
    task_routes.router,
    reviewer_routes.router,
    experiment_exports.router,
    experiment_files.router,
    opinion_routes.router,
    export_routes.router,
    share_routes.router,
    provider_routes.router,
    tool_routes.router,
    ai_sdk_routes.router,
    account.router,
    team.router,
    ranking_routes.router,
    usage_routes.router,
    metric_routes.router,
    web_ui.router,
)


def create_api() -> FastAPI:
    """Create the FastAPI app with all its routes but without services.

    This is enough to generate the OpenAPI document. Handling requests requires the services from
    `open_application`.
    """
    api = create_partial_api(ROUTERS)
    api.mount("/assets", web_ui.create_assets_app())

    @api.get("/healthz", tags=["Health"], operation_id="check_health")
    async def check_health(database: DatabaseDep, turns: TurnEngineDep) -> dict[str, Literal["ok"]]:
        """Return 200 if the database responds and the server is not shutting down.

        No authentication is required.
        """
        turns.runner.require_not_draining()
        await database.check_health()
        return {"status": "ok"}

    return api
