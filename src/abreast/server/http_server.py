"""Runs the application on a socket and coordinates its shutdown."""

import asyncio
import errno
import gc
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, override

import uvicorn

from abreast.core.config import Config
from abreast.core.errors import UnavailableError

if TYPE_CHECKING:
    from abreast.server.application import Application

# This leaves time to save answers within Kubernetes' 30-second termination grace period.
_DRAIN_SECONDS = 25


def create_listener(host: str, port: int) -> socket.socket:
    """Create a socket that listens on `host` and `port`.

    Call this before other startup work, so that a port conflict fails immediately and early
    requests are queued instead of rejected.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UnavailableError(f"Port {port} is in use. Choose another with --port.") from error
        raise UnavailableError(f"Cannot listen on {host}, port {port}: {error}") from error


def get_listener_url(listener: socket.socket) -> str:
    """Return the URL of `listener`, replacing a wildcard address with loopback."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104 - not a bind
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class ShutdownController:
    """Converts signals into a graceful or forced shutdown.

    SIGTERM lets running answers finish first. Ctrl-C or a second signal forces the shutdown.
    """

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.forced = asyncio.Event()

    def force_shutdown(self) -> None:
        self.requested.set()
        self.forced.set()

    def install_signal_handlers(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.force_shutdown)
        loop.add_signal_handler(
            signal.SIGTERM,
            lambda: self.force_shutdown() if self.requested.is_set() else self.requested.set(),
        )
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores SIGHUP.
            loop.add_signal_handler(signal.SIGHUP, self.force_shutdown)

    async def wait_for_shutdown(self, application: Application, config: Config) -> None:
        """Wait for a shutdown request, then until answers drain or the shutdown is forced."""
        await self.requested.wait()
        drain_seconds = config.drain_seconds
        # A single server does not drain by default, because no other node could accept prompts in
        # the meantime.
        if drain_seconds is None:
            drain_seconds = _DRAIN_SECONDS if config.redis_url else 0
        drain_task = asyncio.create_task(application.drain_work(drain_seconds))
        drain_task.add_done_callback(lambda _: self.force_shutdown())
        await self.forced.wait()
        drain_task.cancel()


class _UvicornServer(uvicorn.Server):
    @contextmanager
    @override
    def capture_signals(self) -> Iterator[None]:
        """Disable Uvicorn's signal handling, so answers are saved before connections close.

        The CLI command handles signals instead.
        """
        yield


def _import_application(*, ephemeral: bool) -> None:
    import_module("abreast.server.application")
    if not ephemeral:
        import_module("abreast.server.app")


@asynccontextmanager
async def run_server(
    config: Config,
    data_dir: Path,
    listener: socket.socket,
    runner_id: str,
    *,
    ephemeral: bool = False,
) -> AsyncIterator[Application]:
    """Serve the application on `listener` until the context exits."""
    # These are imported lazily because the worker supervisor does not need them. The application
    # takes a second to import, and the database starts meanwhile.
    from abreast.db.pool import open_database

    async with AsyncExitStack() as stack:
        import_future = asyncio.get_running_loop().run_in_executor(
            None, partial(_import_application, ephemeral=ephemeral)
        )
        database = await stack.enter_async_context(open_database(config, data_dir))
        await import_future
        from abreast.server.application import open_application

        application = await stack.enter_async_context(
            open_application(config, database, data_dir, runner_id, ephemeral=ephemeral)
        )
        server = _UvicornServer(
            uvicorn.Config(
                application.app,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,  # The sign-in URL contains the token.
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=2,
            )
        )
        task = asyncio.create_task(server.serve([listener]))
        # Objects created at startup are never freed, and rescanning them during garbage collection
        # would stall every stream.
        gc.freeze()
        try:
            yield application
        finally:
            application.job_queue.stop_claiming()
            await application.engine.runner.close_runner()
            application.live_log.close_subscribers()
            server.should_exit = True
            await task
