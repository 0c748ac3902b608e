"""Discovery of the running server by commands that use the same data directory."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast.core.secret_files import read_or_create_secret

_URL_FILE_NAME = "server.url"


def find_server_url(data_dir: Path) -> str | None:
    """Return the URL of the server running on `data_dir`, or None if there is none.

    The URL file is trusted only while a server holds its lock, so that no token is sent to a stale
    URL.
    """
    with (data_dir / _URL_FILE_NAME).open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            return file.read() or None
    return None


def generate_runner_id() -> str:
    return secrets.token_urlsafe()


@contextmanager
def register_server(data_dir: Path, url: str) -> Iterator[str]:
    """Register `url` as the server of `data_dir`, and yield the runner ID for leases.

    If another server is already registered, it stays registered and a random ID is yielded. The
    registered server always has the same ID, so after a restart it can identify the answers that
    its previous process left unfinished.
    """
    with (data_dir / _URL_FILE_NAME).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            runner_id = generate_runner_id()
        else:
            file.truncate(0)
            file.write(url)
            file.flush()
            runner_id = read_or_create_secret(data_dir / "runner")
        yield runner_id
