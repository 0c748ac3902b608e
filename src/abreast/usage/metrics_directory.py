"""The directory in which worker processes share their Prometheus metrics."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MULTIPROCESS_DIR_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SHARED_MEMORY_DIR = Path("/dev/shm")  # noqa: S108 - `mkdir` fails if another user created the path


@contextmanager
def create_multiprocess_directory(data_dir: Path, listener: socket.socket) -> Iterator[None]:
    """Create a temporary metrics directory for the processes started in this context.

    They all write to it, so any of them can report the totals. It is in shared memory where
    possible, because writing to a memory-mapped file on a full disk crashes the process.
    """
    host, port = listener.getsockname()[:2]
    name = f"abreast-metrics-{os.getuid()}-{socket.gethostname()}-{host}-{port}"
    directory = (_SHARED_MEMORY_DIR if os.access(_SHARED_MEMORY_DIR, os.W_OK) else data_dir) / name
    shutil.rmtree(directory, ignore_errors=True)  # A killed server may have left it behind.
    directory.mkdir(mode=0o700)
    os.environ[MULTIPROCESS_DIR_VARIABLE] = str(directory)
    try:
        yield
    finally:
        shutil.rmtree(directory, ignore_errors=True)
