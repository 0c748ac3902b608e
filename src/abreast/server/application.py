"""Application assembly: creates the services, and connects them to the API."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from abreast.auth.links import GuestGate
from abreast.auth.middleware import AuthMiddleware
from abreast.auth.provider_factory import create_identity_provider
from abreast.auth.site import Site
from abreast.auth.tokens import TokenStore
from abreast.core import periodic_tasks
from abreast.core.config import Config, load_owner_token
from abreast.core.secret_files import read_or_create_secret
from abreast.db.pool import Database
from abreast.experiments import comparison_routes, task_routes
from abreast.experiments import routes as experiment_routes
from abreast.experiments.run import RunDependencies
from abreast.experiments.scheduler import ExperimentScheduler
from abreast.exports import experiments as experiment_exports
from abreast.exports.transfer_queue import TransferQueue
from abreast.generation.services import GenerationServices
from abreast.jobs.leases import LeaseKeeper
from abreast.jobs.queue import JobQueue
from abreast.judge.worker import OpinionWorker
from abreast.library.indexer import Indexer
from abreast.live.log import LiveLog
from abreast.providers import routes as provider_routes
from abreast.providers.key_cipher import ApiKeyCipher
from abreast.providers.registry import ProviderRegistry
from abreast.server.partial_api import create_partial_api
from abreast.tools.plugin import Environment
from abreast.tools.registry import ToolRegistry
from abreast.turns.engine import TurnEngine
from abreast.turns.quota import UserQuota
from abreast.turns.services import TurnServices
from abreast.turns.tool_runs import ToolRunCoordinator
from abreast.usage.caps import SpendingCaps
from abreast.usage.metrics import Metrics
from abreast.usage.reservations import Reservations

_RUN_ROUTERS = (
    experiment_routes.router,
    comparison_routes.router,
    task_routes.router,
    experiment_exports.router,
    provider_routes.router,
)
"""The routers that a one-command server starts with, which are those that `abreast run` uses."""


@dataclass(frozen=True)
class Application:
    """The ASGI app, with the services needed to shut down."""

    app: ASGIApp
    engine: TurnEngine
    live_log: LiveLog
    job_queue: JobQueue
    scheduler: ExperimentScheduler

    async def drain_work(self, timeout_seconds: float) -> None:
        """Start nothing new, and wait up to `timeout_seconds` for answers and cells to end."""
        self.job_queue.stop_claiming()
        await asyncio.gather(
            self.engine.runner.drain_answers(timeout_seconds),
            self.scheduler.drain_runs(timeout_seconds),
        )


class _StagedApi:
    """Serves `_RUN_ROUTERS`, and builds the full API at the first request that they do not match.

    Importing and building the other routers takes a one-command server's time and memory.
    """

    def __init__(self, services: dict[type, object]) -> None:
        self._services = services
        self._api = create_partial_api(_RUN_ROUTERS)
        self._api.state.services = services
        self._is_complete = False

    def complete_api(self) -> None:
        from abreast.server.app import create_api

        self._api, self._is_complete = create_api(), True
        self._api.state.services = self._services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (self._is_complete or is_run_request(scope)):
            self.complete_api()
        await self._api(scope, receive, send)


def is_run_request(scope: Scope) -> bool:
    """Return whether one of `_RUN_ROUTERS` has a route for the method and path of `scope`."""
    routes = (route for router in _RUN_ROUTERS for route in router.routes)
    return any(route.matches(scope)[0] is Match.FULL for route in routes)


def _iter_all_routes() -> Iterator[BaseRoute]:
    from abreast.server.app import ROUTERS

    for router in ROUTERS:
        yield from router.routes


@asynccontextmanager
async def open_application(
    config: Config, database: Database, data_dir: Path, runner_id: str, *, ephemeral: bool = False
) -> AsyncIterator[Application]:
    """Start the services and yield the application, stopping them on exit.

    `runner_id` identifies this process in leases. `ephemeral` marks a server that runs only for the
    duration of one CLI command.
    """
    async with AsyncExitStack() as stack:
        secret = config.secret_key or SecretStr(read_or_create_secret(data_dir / "secret.key"))
        providers = ProviderRegistry(
            config.providers, database, ApiKeyCipher(secret.get_secret_value())
        )
        await stack.enter_async_context(providers.run_lifespan())
        token = load_owner_token(config, data_dir)
        live_log = await _open_live_log(stack, config, secret.get_secret_value() + token)
        live_log.notification_handlers["providers"] = lambda _: providers.schedule_reload()
        services: dict[type, object] = {LiveLog: live_log}
        tools = ToolRegistry(Environment(config, services), data_dir)
        stack.push_async_callback(tools.close_sources)
        caps = SpendingCaps(config.monthly_cap, providers)
        metrics = Metrics(providers, ephemeral=ephemeral)
        services |= {SpendingCaps: caps, Metrics: metrics}
        leases = LeaseKeeper(database, runner_id, config.timing)
        reservations = Reservations(database, leases, config.monthly_cap)
        await reservations.register_recovery()
        await stack.enter_async_context(leases.manage_lifespan())
        await stack.enter_async_context(reservations.manage_lifespan())
        generation = GenerationServices(providers, tools, reservations)
        runs = ToolRunCoordinator(database.include_sealed())
        turn_services = TurnServices(database, live_log, leases, generation, runs, caps, metrics)
        quota = UserQuota(config, live_log)
        engine = TurnEngine(turn_services, quota)
        await stack.enter_async_context(engine.runner.manage_lifespan())
        stack.callback(asyncio.create_task(_delete_orphans_hourly(database)).cancel)
        indexer = Indexer(database, config.embedder)
        await stack.enter_async_context(indexer.manage_lifespan())
        services[JobQueue] = job_queue = JobQueue(database, leases, ephemeral=ephemeral)
        services[OpinionWorker] = OpinionWorker(turn_services, quota, job_queue)
        run_dependencies = RunDependencies(turn_services, quota, indexer.embedder)
        services[RunDependencies] = run_dependencies
        services[ExperimentScheduler] = scheduler = ExperimentScheduler(run_dependencies, job_queue)
        await stack.enter_async_context(job_queue.manage_lifespan())
        tokens = TokenStore(database, token)

        singletons = (database, providers, tools, engine, indexer, TransferQueue())
        services |= {type(service): service for service in singletons}
        services[Site] = site = Site(config)
        api = _StagedApi(services)
        if not ephemeral:
            api.complete_api()
        identity_provider = create_identity_provider(config, database)
        guest_gate = GuestGate(database, _iter_all_routes())
        auth_middleware = AuthMiddleware(
            api, site, tokens, guest_gate, identity_provider, config.timing.access_check_seconds
        )
        app = metrics.instrument_app(auth_middleware)
        yield Application(app, engine, live_log, job_queue, scheduler)


async def _open_live_log(stack: AsyncExitStack, config: Config, secrets: str) -> LiveLog:
    if not config.redis_url:
        return LiveLog()
    from abreast.live.replicated_log import ReplicatedLiveLog

    digest = hashlib.sha256(secrets.encode()).hexdigest()[:8]
    live_log = ReplicatedLiveLog(config.redis_url.get_secret_value(), digest)
    return await stack.enter_async_context(live_log.run_replication())


async def _delete_orphans_hourly(database: Database) -> None:
    async def delete_orphans() -> None:
        async with database.allow_long_transactions().open_anonymous_transaction() as db:
            await db.execute("select abreast.drop_leftovers()")

    await periodic_tasks.run_periodically(
        "delete orphaned rows", delete_orphans, 3600, asyncio.Event()
    )
