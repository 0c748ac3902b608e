"""Secrets that are generated on first use and stored in the data directory."""

import secrets
from pathlib import Path

from filelock import FileLock

from abreast.core.directories import write_private_file


def read_or_create_secret(path: Path) -> str:
    """Return the secret in `path`, generating one if the file is absent or empty."""
    with FileLock(path.with_name("secrets.lock")):
        if not path.exists() or not path.read_text().strip():
            write_private_file(path, secrets.token_urlsafe(32))
        return path.read_text().strip()
