"""Base class for servers under test: startup on one core, memory usage and installed size."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress

import aiohttp
import httpx2
import psutil

from benchmarks.streams.load import list_process_tree
from tests.support.lab import get_clean_environment
from tests.support.programs import find_free_port


class Server:
    """A server under test.

    Subclasses define `name`, `user_counts`, `install_directories`, `build_command` and `open_user`.
    """

    persists_answers = True
    ready_path = "/healthz"

    def __init__(self, upstream_url, data_dir):
        self.upstream_url, self.data_dir, self.port = upstream_url, data_dir, find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        data_dir.mkdir()

    @contextmanager
    def run_server(self, core):
        """Run the server on CPU `core`. Yield the seconds until its first successful response."""
        command, env, working_directory = self.build_command()
        with httpx2.Client(timeout=None, trust_env=False) as http:
            start_time = time.monotonic()
            self.process = psutil.Popen(
                command,
                env=get_clean_environment() | env,
                cwd=working_directory,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                preexec_fn=lambda: os.sched_setaffinity(0, {core}),
            )
            try:
                while not self._is_ready(http):
                    assert self.process.poll() is None, f"{self.name} did not start."
                    time.sleep(0.02)
                yield time.monotonic() - start_time
            finally:
                self.process.terminate()
                self.process.wait()

    def _is_ready(self, http):
        with suppress(httpx2.TransportError):
            return http.get(self.url + self.ready_path).is_success
        return False

    def create_http_session(self, token=""):
        return aiohttp.ClientSession(
            self.url,
            headers={"authorization": f"Bearer {token}"} if token else {},
            raise_for_status=True,
            connector=aiohttp.TCPConnector(keepalive_timeout=3),
        )

    def get_memory_mb(self):
        """Return the total PSS of the process tree, which counts shared pages once."""
        return (
            sum(process.memory_full_info().pss for process in list_process_tree(self.process))
            / 2**20
        )

    def get_installed_mb(self):
        total = subprocess.check_output(["du", "-smc", *self.install_directories]).splitlines()[-1]
        return int(total.split()[0])


async def iter_sse_events(response):
    """Yield (name, data) for each server-sent event in `response`."""
    remainder, name = b"", None
    async for chunk in response.content.iter_any():
        *lines, remainder = (remainder + chunk).split(b"\n")
        for field, _, value in (line.partition(b": ") for line in lines):
            if field == b"event":
                name = value
            elif field == b"data":
                yield name, value
