"""Applies the schema migrations of this version of Abreast."""

from pathlib import Path

import asyncpg

from abreast.core.errors import UnavailableError

_SQL_DIR = Path(__file__).parent
BOOTSTRAP_PATH = _SQL_DIR / "bootstrap.sql"
LOCK_KEY = int.from_bytes(b"abreast")


def parse_version(file: Path) -> str:
    return file.name.partition("_")[0]


def find_pending_migrations(applied_versions: set[str], source_name: str) -> list[Path]:
    """Return the migration files that are not in `applied_versions`, in order.

    Raise `UnavailableError` if an applied version is unknown. `source_name` ("database" or
    "backup") is used in its message.
    """
    files = {parse_version(file): file for file in (_SQL_DIR / "migrations").glob("*.sql")}
    if unknown_versions := applied_versions - files.keys():
        raise UnavailableError(
            f"This {source_name} was written by a newer Abreast (it has migration "
            f"{max(unknown_versions)}). Upgrade Abreast; the data has not been modified."
        )
    return [files[version] for version in sorted(files.keys() - applied_versions)]


async def apply_migrations(connection: asyncpg.Connection[asyncpg.Record]) -> None:
    """Apply all pending migrations in one transaction.

    The advisory lock is transaction-scoped, so it also works through a connection pooler.
    """
    step = BOOTSTRAP_PATH.name
    try:
        async with connection.transaction():
            # A migration may be slow, but a client that has gone silent must release the lock.
            await connection.execute(
                "set local statement_timeout = 0;"
                "set local idle_in_transaction_session_timeout = '60s'"
            )
            await connection.execute("select pg_advisory_xact_lock($1)", LOCK_KEY)
            await connection.execute("set local search_path = public, extensions")
            if not await connection.fetchval(
                "select exists (select from pg_tables "
                "where schemaname = 'abreast' and tablename = 'migrations')"
            ):
                await connection.execute(BOOTSTRAP_PATH.read_text())
            rows = await connection.fetch("select version from abreast.migrations")
            for file in find_pending_migrations({row["version"] for row in rows}, "database"):
                step, version = file.name, parse_version(file)
                await connection.execute(file.read_text())
                await connection.execute("insert into abreast.migrations values ($1)", version)
    except asyncpg.PostgresError as error:
        raise UnavailableError(
            f"Could not set up the database ({step}): {error}\nAbreast needs a database of its "
            "own on PostgreSQL 15 or later with pgvector 0.8, and a user who may create roles."
        ) from error
