"""Implements `abreast backup` and `abreast restore`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast.core.config import load_config
from abreast.core.errors import InvalidInputError
from abreast.db import backup
from abreast.db.embedded import EmbeddedPostgres


def run_backup(data_dir: Path, file: Path) -> None:
    """Write a backup of the database to `file`, which must not exist."""
    backup.check_target_absent(file)
    config = load_config(data_dir)
    if not (config.database_url or (data_dir / "postgres").exists()):
        raise InvalidInputError(
            f"There is no lab in {data_dir}. Specify its directory with --data-dir."
        )
    with _translate_os_errors(f"Cannot write {file}"), _open_database_url(data_dir) as url:
        backup.create_backup(url, file)
    secret_location = "the setting secret_key" if config.secret_key else data_dir / "secret.key"
    print(f"Saved {file} ({file.stat().st_size / 1e6:,.1f} MB).")
    print(
        f"It contains neither the settings nor {secret_location}, which decrypts saved API keys. "
        "Back those up separately."
    )


def run_restore(data_dir: Path, file: Path) -> None:
    """Restore the backup in `file`, and apply the migrations that it lacks."""
    with _translate_os_errors(f"Cannot restore {file}"):
        migrations = backup.validate_backup(file)
        with _open_database_url(data_dir) as url:
            backup.restore_backup(url, file, migrations)
    print(f"Restored {file}" + (", and migrated it to this version." if migrations else "."))
    if not (load_config(data_dir).secret_key or (data_dir / "secret.key").exists()):
        print(f"Copy the old secret.key into {data_dir}, or enter providers' keys again.")


@contextmanager
def _open_database_url(data_dir: Path) -> Iterator[str]:
    """Yield the database URL, starting the embedded database if needed, without migrating it."""
    # Handle SIGTERM like Ctrl-C, so that cleanup code runs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if external_url := load_config(data_dir).database_url:
        yield external_url.get_secret_value()
    else:
        embedded = EmbeddedPostgres(data_dir)
        with embedded.hold_usage_lock():
            yield embedded.ensure_running()


@contextmanager
def _translate_os_errors(message_prefix: str) -> Iterator[None]:
    """Re-raise an `OSError` as an `InvalidInputError` that starts with `message_prefix`."""
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"{message_prefix}: {error.strerror}.") from error
