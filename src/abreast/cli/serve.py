"""Implements `abreast serve`."""

import asyncio
import json
import socket
import threading
import webbrowser
from functools import partial
from pathlib import Path

import uvloop

from abreast.cli import sign_in_link, workers
from abreast.core import logs, server_discovery
from abreast.core.config import Config, load_config
from abreast.core.errors import UnavailableError
from abreast.server import http_server
from abreast.usage.metrics_directory import create_multiprocess_directory


def start_server(
    data_dir: Path,
    host: str | None,
    port: int | None,
    worker_count: int | None,
    listener_fd: int | None,
    *,
    open_browser: bool,
) -> None:
    """Run the server until shutdown, as a single process or as a supervisor of workers.

    `host`, `port` and `worker_count` override the configuration. With `listener_fd`, this process
    is a worker on that inherited socket. If a server for `data_dir` already listens on the port,
    a new sign-in link is printed instead.
    """
    config = load_config(data_dir)
    logs.configure_logging(**dict(config.log))
    config.host = host or config.host
    config.port = config.port if port is None else port
    config.workers = worker_count or config.workers
    if listener_fd is not None:
        uvloop.run(workers.run_worker(config, data_dir, listener_fd))
        return
    workers.validate_worker_config(config)
    existing_url = server_discovery.find_server_url(data_dir)
    if existing_url and existing_url.endswith(f":{config.port}"):
        print(f"Abreast is already running: {_build_sign_in_url(config, existing_url, data_dir)}")
        if open_browser:
            webbrowser.open(_build_sign_in_url(config, existing_url, data_dir))
        return
    with (
        http_server.create_listener(config.host, config.port) as listener,
        server_discovery.register_server(
            data_dir, http_server.get_listener_url(listener)
        ) as registered_runner_id,
    ):
        if config.workers > 1:
            on_ready = partial(
                _print_ready_message, config, http_server.get_listener_url(listener), data_dir
            )
            with create_multiprocess_directory(data_dir, listener):
                asyncio.run(workers.supervise_workers(config, data_dir, listener, on_ready))
        else:
            # Nodes may run on copies of one data directory. Each needs a unique runner ID, or it
            # would treat the others' running answers as interrupted.
            runner_id = (
                server_discovery.generate_runner_id() if config.redis_url else registered_runner_id
            )
            uvloop.run(
                _run_single_process(
                    config, data_dir, listener, runner_id, open_browser=open_browser
                )
            )


async def _run_single_process(
    config: Config, data_dir: Path, listener: socket.socket, runner_id: str, *, open_browser: bool
) -> None:
    url = http_server.get_listener_url(listener)

    def announce_server() -> None:
        _print_ready_message(config, url, data_dir)
        if open_browser:
            webbrowser.open(_build_sign_in_url(config, url, data_dir))

    async with http_server.run_server(config, data_dir, listener, runner_id) as application:
        shutdown = http_server.ShutdownController()
        shutdown.install_signal_handlers()
        # The thread requests its links from this event loop.
        threading.Thread(target=announce_server, daemon=True).start()
        await shutdown.wait_for_shutdown(application, config)


def _print_ready_message(config: Config, url: str, data_dir: Path) -> None:
    if config.log.format == "json":  # JSON output goes to a log collector, so it omits the link.
        print(json.dumps({"message": "Abreast is ready", "url": url}), flush=True)
    else:
        print(f"Abreast is ready: {_build_sign_in_url(config, url, data_dir)}")
        print(f"Its data is in {data_dir}. Press Ctrl-C to stop.", flush=True)


def _build_sign_in_url(config: Config, url: str, data_dir: Path) -> str:
    """Return a single-use link, or only `url` if the server cannot issue one, as on a full disk.

    The owner's token is never used, because output is logged, and other users of the machine can
    read the browser's command line.
    """
    try:
        return f"{url}/?token={sign_in_link.request_ticket(config, url, data_dir)}"
    except UnavailableError:
        return url
