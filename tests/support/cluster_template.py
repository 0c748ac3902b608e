"""A migrated PostgreSQL cluster, built once per test run and copied to avoid each `initdb`."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import asyncpg
from filelock import FileLock

from abreast.db.embedded import EmbeddedPostgres
from abreast.db.migrate import apply_migrations

# Tests of durability do not use the template.
_SETTINGS = "fsync = off\nfull_page_writes = off\n"


class ClusterTemplate:
    def __init__(self, directory):
        """Processes that pass the same `directory` share one template. First use builds it."""
        self._directory = directory

    def copy_if_missing(self, data_dir):
        """Copy the template to `data_dir`, unless it has a cluster or a password file."""
        with FileLock(self._directory.with_suffix(".lock")):
            if any((data_dir / name).exists() for name in ("postgres", "postgres.password")):
                return
            if not self._directory.exists():
                with ThreadPoolExecutor(1) as executor:  # Playwright may hold this thread's loop.
                    executor.submit(self._build_template).result()
            shutil.copy(self._directory / "postgres.password", data_dir)
            shutil.copytree(self._directory / "postgres", data_dir / "postgres")

    def _build_template(self):
        """Build in a temporary directory and rename it, so a failed build leaves no template."""
        build_directory = self._directory.with_suffix(".new")
        shutil.rmtree(build_directory, ignore_errors=True)
        build_directory.mkdir()
        embedded = EmbeddedPostgres(build_directory)
        with embedded.hold_usage_lock():
            asyncio.run(_apply_migrations(embedded.ensure_running()))
        with (build_directory / "postgres" / "postgresql.conf").open("a") as file:
            file.write(_SETTINGS)
        build_directory.rename(self._directory)


async def _apply_migrations(url):
    connection = await asyncpg.connect(url)
    try:
        await apply_migrations(connection)
    finally:
        await connection.close()
