"""Real nginx and Valkey, from conda-forge."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from abreast.core.programs import ensure_installed
from tests.support.waiting import wait_until


def install_program(package, name):
    with ThreadPoolExecutor(1) as executor:  # Playwright owns this thread's event loop.
        return executor.submit(ensure_installed, [package]).result() / name


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def run_nginx(directory, location, http=""):
    """Run nginx and yield its URL. `location` is the directives for `/`. Logs to `error.log`."""
    executable, port = install_program("nginx ==1.31.1", "nginx"), find_free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        user {directory.owner()} {directory.group()};
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            {http}
            server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }}
        }}"""
    )
    process = subprocess.Popen([executable, "-p", directory, "-c", "nginx.conf", "-e", "error.log"])
    try:
        wait_until((directory / "nginx.pid").exists)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


class Valkey:
    """A Valkey server without persistence, so a restart loses all data."""

    password = "valkey-hunter2"

    def __init__(self, directory):
        self._executable = install_program("valkey-server ==9.1.0", "valkey-server")
        self._log_path = directory / "valkey.log"
        self._port = find_free_port()
        self._process = None
        self.url = f"redis://:{self.password}@127.0.0.1:{self._port}/0"

    def start_server(self):
        if self._process is None:
            options = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
            with self._log_path.open("w") as log_file:
                self._process = subprocess.Popen(
                    [self._executable, *options, "--requirepass", self.password],
                    cwd=self._log_path.parent,
                    stdout=log_file,
                )
            wait_until(lambda: "Ready to accept connections" in self._log_path.read_text())
        return self

    def kill_server(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
