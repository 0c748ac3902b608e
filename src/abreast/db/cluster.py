"""Finds and stops the PostgreSQL server process of a data directory."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Postmaster:
    process: psutil.Process
    port: int | None
    """The port, or None until the server accepts connections."""


def find_postmaster(directory: Path) -> Postmaster | None:
    """Return the server that is running on `directory`, or None if there is none.

    After a crash, the PID file may refer to a zombie or an unrelated process, so the process's
    status, name and working directory are also checked.
    """
    try:
        lines = (directory / "postmaster.pid").read_text().splitlines()
        process = psutil.Process(int(lines[0]))
        if process.status() == psutil.STATUS_ZOMBIE or process.name() != "postgres":
            return None
        if not directory.samefile(process.cwd()):
            return None
    except OSError, ValueError, IndexError, psutil.Error:
        return None
    return Postmaster(process, int(lines[3]) if "ready" in "".join(lines[7:]) else None)


def stop_postmaster(directory: Path) -> None:
    """Stop the server that is running on `directory`, if any, and wait for it to exit."""
    if postmaster := find_postmaster(directory):
        with suppress(psutil.NoSuchProcess):
            postmaster.process.send_signal(signal.SIGINT)  # SIGINT requests a "fast" shutdown.
        while find_postmaster(directory):
            time.sleep(0.01)
