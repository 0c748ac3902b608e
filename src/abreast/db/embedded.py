"""The embedded PostgreSQL server, shared by all commands that use one data directory."""

import fcntl
import os
import pwd
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from abreast.core import limits, programs
from abreast.core.directories import is_root
from abreast.core.errors import DiskFullError, UnavailableError
from abreast.core.secret_files import read_or_create_secret
from abreast.db.cluster import find_postmaster, stop_postmaster

_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    # Ten workers use up to 120. The rest are for commands, and for replacing silent connections.
    "max_connections": "200",
    "jit": "off",
    "default_toast_compression": "lz4",  # A running answer is recompressed every second.
    "io_method": "sync",  # This avoids three idle I/O worker processes.
    "max_logical_replication_workers": "0",
    "log_checkpoints": "off",
    # Logging a failed statement and its row would write prompts to the log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
# The backends of a killed server briefly retain its shared memory, which prevents a new server from
# starting.
_START_TIMEOUT_SECONDS = 5
_WAL_FILE_BYTES = 16 * limits.MEGABYTE


class EmbeddedPostgres:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir.absolute()
        self._directory = self._data_dir / "postgres"
        self._log_path = self._data_dir / "postgres.log"
        self._password = read_or_create_secret(self._data_dir / "postgres.password")

    @contextmanager
    def hold_usage_lock(self) -> Iterator[None]:
        """Hold a shared lock that marks the server as in use.

        The server stops when the last command exits this context or is killed inside it.
        """
        with (self._data_dir / "postgres.users").open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH)
            watchdog = subprocess.Popen(
                [sys.executable, "-Pm", "abreast.db.watchdog", lock_file.name, self._directory],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                yield
            finally:
                with suppress(BlockingIOError):
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stop_postmaster(self._directory)
                watchdog.kill()
                watchdog.wait()

    def ensure_running(self) -> str:
        """Start the server if it is not running, and return its connection URL."""
        with FileLock(self._data_dir / "postgres.lock"):
            port = self._wait_until_ready()
        return f"postgresql://postgres:{self._password}@127.0.0.1:{port}/postgres?sslmode=disable"

    def _wait_until_ready(self) -> int:
        process: subprocess.Popen[bytes] | None = None
        deadline = float("inf")
        while True:
            postmaster = find_postmaster(self._directory)
            if postmaster and postmaster.port:
                return postmaster.port
            if not postmaster and (process is None or process.returncode is not None):
                if time.monotonic() > deadline:
                    raise self._create_startup_error()
                if process:
                    time.sleep(0.2)
                process = self._start_postmaster()
                deadline = min(deadline, time.monotonic() + _START_TIMEOUT_SECONDS)
            time.sleep(0.005)

    def _create_startup_error(self) -> UnavailableError:
        # On a full disk, PostgreSQL cannot log the cause either.
        if shutil.disk_usage(self._directory).free < _WAL_FILE_BYTES:
            return DiskFullError("The database's")
        log_tail = "\n".join(self._log_path.read_text(errors="replace").splitlines()[-3:])
        return UnavailableError(f"PostgreSQL did not start. From {self._log_path}:\n{log_tail}")

    def _start_postmaster(self) -> subprocess.Popen[bytes]:
        bin_dir = programs.ensure_installed(programs.POSTGRESQL)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            settings = _SETTINGS | {"port": str(probe.getsockname()[1])}
        try:
            if not self._directory.exists():
                self._create_cluster(bin_dir)
            (self._directory / "postmaster.pid").unlink(missing_ok=True)
            with self._log_path.open("ab") as log:
                process = subprocess.Popen(
                    [bin_dir / "postgres", *(f"--{k}={v}" for k, v in settings.items())],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # Ctrl-C must not stop PostgreSQL before running answers are saved.
                    start_new_session=True,
                    **prepare_subprocess_options(self._directory),
                )
        except PermissionError as error:
            raise UnavailableError(
                f"Cannot run PostgreSQL: {error}. As root it runs as the user `nobody`, who must "
                "be able to read ABREAST_PROGRAMS_DIR."
            ) from error
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def _create_cluster(self, bin_dir: Path) -> None:
        """Run `initdb` in a temporary directory, then rename it to the cluster directory.

        The rename ensures that a partial cluster is never mistaken for a complete one.
        """
        temp_directory = self._directory.with_suffix(".new")
        shutil.rmtree(temp_directory, ignore_errors=True)
        temp_directory.mkdir(mode=0o700)
        password_pipe, write_end = os.pipe()
        os.write(write_end, self._password.encode())
        os.close(write_end)
        if is_root():
            nobody = pwd.getpwnam("nobody")
            os.chown(temp_directory, nobody.pw_uid, nobody.pw_gid)
            os.fchown(password_pipe, nobody.pw_uid, nobody.pw_gid)
        with os.fdopen(password_pipe) as password:
            result = subprocess.run(
                [
                    bin_dir / "initdb",
                    *("--username=postgres", "--pwfile=/dev/stdin", "--auth=scram-sha-256"),
                    *("--encoding=UTF8", "--locale=C", "--locale-provider=builtin"),
                    "--builtin-locale=C.UTF-8",
                    # Key stretching protects guessable passwords, and this one is random.
                    "--set=scram_iterations=1",
                ],
                stdin=password,
                capture_output=True,
                text=True,
                check=False,
                **prepare_subprocess_options(temp_directory),
            )
        if result.returncode:
            raise UnavailableError(
                f"Could not create the database in {temp_directory}:\n{result.stderr}"
            )
        temp_directory.rename(self._directory)


def prepare_subprocess_options(directory: Path) -> dict[str, Any]:
    """Return the `subprocess` options for running a PostgreSQL program on `directory`.

    The program does not inherit this process's environment, which contains API keys. As root, this
    also transfers a root-owned `directory` to the user `nobody`.
    """
    options: dict[str, Any] = {"cwd": directory, "env": {"PGDATA": str(directory), "LC_ALL": "C"}}
    if is_root():  # PostgreSQL refuses to run as root.
        owner = directory.stat()
        user = pwd.getpwuid(owner.st_uid) if owner.st_uid else pwd.getpwnam("nobody")
        if not owner.st_uid:  # The directory was copied here by root.
            for path in (directory, *directory.rglob("*")):
                os.lchown(path, user.pw_uid, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        if sys.platform == "linux":
            # The child changes to its working directory before it drops root privileges, so it
            # needs no access to the parent directories.
            options["env"]["PGDATA"] = "/proc/self/cwd"
    return options
