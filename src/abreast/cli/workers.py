"""Runs and supervises several worker processes that share one listening socket.

A worker's standard input is its control pipe: a line requests a graceful shutdown, and end of file
forces one. The kernel closes the pipe however the parent exits, so no worker is orphaned.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from abreast.core import server_discovery
from abreast.core.config import Config
from abreast.core.errors import InvalidInputError, UnavailableError
from abreast.server import http_server

_log = logging.getLogger(__name__)
_RESTART_DELAY_SECONDS = 1
# Each worker uses up to 12 of the embedded database's 200 connections.
_MAX_EMBEDDED_WORKERS = 10


def validate_worker_config(config: Config) -> None:
    """Raise `InvalidInputError` if `config.workers` needs Redis or a database that is not set."""
    if config.workers > 1 and not config.redis_url:
        raise InvalidInputError(
            "Several workers share live answers through Valkey or Redis. "
            "Set ABREAST_REDIS_URL, such as redis://127.0.0.1:6379, or run one worker."
        )
    if config.workers > _MAX_EMBEDDED_WORKERS and not config.database_url:
        raise InvalidInputError(
            f"The embedded database supports {_MAX_EMBEDDED_WORKERS} workers at most. "
            "For more, set ABREAST_DATABASE_URL."
        )


async def supervise_workers(
    config: Config, data_dir: Path, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    """Run `config.workers` workers until a shutdown signal, and call `on_ready` once all are ready.

    A worker that exits is restarted. If one exits before it has ever been ready, all workers are
    stopped and `UnavailableError` is raised.
    """
    shutdown = http_server.ShutdownController()
    shutdown.install_signal_handlers()
    starting_workers = set(range(config.workers))

    def mark_ready(worker_index: int) -> None:
        if starting_workers == {worker_index}:
            on_ready()
        starting_workers.discard(worker_index)

    async def supervise_worker(worker_index: int) -> None:
        while not shutdown.requested.is_set():
            exit_code = await _run_worker_process(
                config, data_dir, listener, shutdown, lambda: mark_ready(worker_index)
            )
            if worker_index in starting_workers:
                shutdown.force_shutdown()
            elif not shutdown.requested.is_set():
                _log.warning("A worker exited with code %d and will be restarted.", exit_code)
                await asyncio.sleep(_RESTART_DELAY_SECONDS)

    await asyncio.gather(*map(supervise_worker, range(config.workers)))
    if starting_workers:
        raise UnavailableError("The workers did not start.")


async def _run_worker_process(
    config: Config,
    data_dir: Path,
    listener: socket.socket,
    shutdown: http_server.ShutdownController,
    on_ready: Callable[[], None],
) -> int:
    """Start one worker process, forward shutdown requests to it, and return its exit code."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-Pm", "abreast", "serve", "--data-dir", data_dir),
        *("--host", config.host, "--worker-on", str(listener.fileno())),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        pass_fds=[listener.fileno()],
        start_new_session=True,  # Ctrl-C reaches only the parent.
    )

    async def forward_shutdown(control_pipe: asyncio.StreamWriter | None) -> None:
        if control_pipe:
            await shutdown.requested.wait()
            control_pipe.write(b"drain\n")
            await shutdown.forced.wait()
            control_pipe.close()

    forward_task = asyncio.create_task(forward_shutdown(process.stdin))
    try:
        if process.stdout and await process.stdout.readline():
            on_ready()
        return await process.wait()
    finally:
        forward_task.cancel()


async def run_worker(config: Config, data_dir: Path, listener_fd: int) -> None:
    """Serve requests as a worker, on the socket `listener_fd` inherited from the parent."""
    listener = socket.socket(fileno=listener_fd)
    listener.set_inheritable(False)
    loop, shutdown = asyncio.get_running_loop(), http_server.ShutdownController()

    def read_control_pipe() -> None:
        shutdown.requested.set()
        if not os.read(sys.stdin.fileno(), 100):
            shutdown.force_shutdown()
            loop.remove_reader(sys.stdin)

    async with http_server.run_server(
        config, data_dir, listener, server_discovery.generate_runner_id()
    ) as application:
        loop.add_reader(sys.stdin, read_control_pipe)
        # A service manager sends SIGTERM to every process, in addition to the parent's request, so
        # it must not count as a second signal that forces shutdown.
        loop.add_signal_handler(signal.SIGTERM, shutdown.requested.set)
        loop.add_signal_handler(signal.SIGINT, shutdown.force_shutdown)
        print("ready", flush=True)
        await shutdown.wait_for_shutdown(application, config)
