"""Default directories, and atomic writes of private files."""

import os
from pathlib import Path

import platformdirs


def is_root() -> bool:
    return os.geteuid() == 0


def get_default_data_dir() -> Path:
    return Path("/var/lib/abreast") if is_root() else platformdirs.user_data_path("abreast")


def get_programs_dir() -> Path:
    """Return the directory for installed programs, which `ABREAST_PROGRAMS_DIR` overrides.

    Root's default is outside its home directory, because PostgreSQL runs as another user.
    """
    if configured_dir := os.environ.get("ABREAST_PROGRAMS_DIR"):
        return Path(configured_dir).absolute()
    return Path("/var/cache/abreast") if is_root() else platformdirs.user_cache_path("abreast")


def write_private_file(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, with permissions for the file's owner only."""
    temp_path = path.with_name(f".{path.name}.{os.getpid()}")
    with open(temp_path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temp_path.replace(path)
