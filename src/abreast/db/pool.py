"""The connection pool, which provides transactions under row-level security."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import asyncpg

from abreast.core.config import Config
from abreast.core.errors import (
    DiskFullError,
    StatementTimeoutError,
    UnavailableError,
    is_out_of_space,
)
from abreast.core.routing import inject_service
from abreast.db.connections import ConnectionPool, DirectConnection, KeepaliveConnection, Timeouts
from abreast.db.embedded import EmbeddedPostgres
from abreast.db.migrate import apply_migrations

if TYPE_CHECKING:
    type Connection = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

_TRANSIENT_ERRORS = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    # This occurs after a failover, or on Supabase when the disk is full.
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.TransactionRollbackError,  # The transaction was aborted by a deadlock.
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.TransactionTimeoutError,
)
_CLIENT_ERRORS = (asyncpg.InterfaceError, asyncpg.InternalClientError)
_MAX_TIMEOUT_RETRIES = 4
INCLUDE_SEALED_SQL = "set local abreast.past_seals = on;"


@dataclass(frozen=True)
class DatabaseAddress:
    """What a subprocess needs to open its own connection. `url` may contain a password."""

    url: str = field(repr=False)
    timeouts: Timeouts


class Database:
    """Opens transactions on the pool.

    An outage raises `UnavailableError`, and a statement that is too slow `StatementTimeoutError`.
    """

    def __init__(
        self,
        resolve_url: Callable[[], str],
        pool: ConnectionPool,
        long_pool: ConnectionPool,
        settings_sql: str = "",
    ) -> None:
        self._resolve_url = resolve_url
        self._pool = pool
        self._long_pool = long_pool
        self._settings_sql = settings_sql
        self._timeouts = pool.timeouts
        # `set local` ensures that no setting outlives the transaction behind a connection pooler.
        self._begin_sql = (
            "begin; set local role abreast_server; set local search_path = public, extensions;"
            f"{pool.timeouts.settings_sql}{settings_sql}set local request.jwt.claims = "
        )

    def include_sealed(self) -> Database:
        """Return a `Database` whose transactions also see answers hidden by blind mode."""
        return Database(self._resolve_url, self._pool, self._long_pool, INCLUDE_SEALED_SQL)

    def allow_long_transactions(self) -> Database:
        """Return a `Database` for work that grows with a user's data, such as an export.

        It has its own connections, on which a statement may take hours.
        """
        return Database(self._resolve_url, self._long_pool, self._long_pool, self._settings_sql)

    async def resolve_address(self) -> DatabaseAddress:
        """Return the argument of `connect_database`, with this `Database`'s timeouts."""
        return DatabaseAddress(await asyncio.to_thread(self._resolve_url), self._timeouts)

    def open_user_transaction(self, user_id: UUID) -> AbstractAsyncContextManager[Connection]:
        """Open a transaction that can access only the rows of `user_id`."""
        return self._open_transaction(
            f'{{"sub": "{UUID(int=user_id.int)}", "role": "authenticated"}}'
        )

    def open_anonymous_transaction(self) -> AbstractAsyncContextManager[Connection]:
        """Open a transaction with no access to user rows, for the `abreast` schema's functions."""
        return self._open_transaction("{}")

    async def run_with_retry[T](
        self, user_id: UUID, operation: Callable[[Connection], Awaitable[T]]
    ) -> T:
        """Run `operation` in a transaction as `user_id`, and return its result.

        Retry indefinitely while the database is unavailable. After a statement timeout, retry
        `_MAX_TIMEOUT_RETRIES` times, because it may have waited for a lock, and then raise it.
        """
        timeout_count = 0
        while True:
            try:
                async with self.open_user_transaction(user_id) as connection:
                    return await operation(connection)
            except UnavailableError:
                await asyncio.sleep(0.5)
            except StatementTimeoutError:
                if (timeout_count := timeout_count + 1) > _MAX_TIMEOUT_RETRIES:
                    raise
                # The delays add up to more than the time for which a silent client holds its locks.
                await asyncio.sleep(self._timeouts.response * timeout_count / 8)

    async def check_health(self) -> None:
        """Raise `UnavailableError` if a transaction fails, or any connection is slow to respond."""
        max_seconds = self._timeouts.response / 3
        self._pool.require_no_overdue_response(max_seconds)
        async with self.open_anonymous_transaction():
            pass

    async def call_function(self, function: str, *arguments: object) -> list[asyncpg.Record]:
        """Call the `security definer` SQL `function` with `arguments`, and return its rows.

        Such a function runs with its owner's privileges, so no role has to be set. The call takes
        one round trip, whereas a transaction takes three.
        """
        async with self._acquire_connection() as connection:
            query = f"select * from {function}"  # noqa: S608 - callers pass a constant
            timeout = self._timeouts.response
            try:
                return await connection.fetch(query, *arguments, timeout=timeout)
            except TimeoutError:
                # The function may have waited for a lock. A probe detects a silent connection.
                await self._pool.wait_for_response(
                    connection.execute("select", timeout=timeout / 3)
                )
                raise

    @asynccontextmanager
    async def _open_transaction(self, claims: str) -> AsyncIterator[Connection]:
        wait_for_response, timeouts = self._pool.wait_for_response, self._timeouts
        async with self._acquire_connection() as connection:
            try:
                await wait_for_response(
                    connection.execute(f"{self._begin_sql}'{claims}'", timeout=timeouts.response)
                )
                yield connection
                await wait_for_response(connection.execute("commit", timeout=timeouts.commit))
            except Exception as error:
                with suppress(*_TRANSIENT_ERRORS, *_CLIENT_ERRORS):
                    await wait_for_response(
                        connection.execute("rollback", timeout=timeouts.response)
                    )
                    if isinstance(error, TimeoutError):  # The connection works.
                        raise _create_timeout_error(f"{timeouts.statement:g} seconds") from error
                raise

    @asynccontextmanager
    async def _acquire_connection(self) -> AsyncIterator[Connection]:
        try:
            # A long transaction queues behind others for as long as they may run.
            async with self._pool.pool.acquire(timeout=self._timeouts.commit) as connection:
                yield connection
        except (*_TRANSIENT_ERRORS, *_CLIENT_ERRORS) as error:
            if isinstance(error, ValueError):  # An invalid argument is a bug, not an outage.
                raise
            raise _translate_error(error) from error


def _create_timeout_error(limit: str) -> StatementTimeoutError:
    return StatementTimeoutError(f"A database statement was cancelled, as it exceeded {limit}.")


def _translate_error(error: Exception) -> UnavailableError | StatementTimeoutError:
    if isinstance(error, asyncpg.QueryCanceledError):
        return _create_timeout_error("the database's statement_timeout")
    if any(isinstance(e, asyncpg.TransactionTimeoutError) for e in (error, error.__cause__)):
        return _create_timeout_error("the transaction_timeout")
    if isinstance(error, asyncpg.DiskFullError):
        return DiskFullError("The database's")
    if is_out_of_space(error):
        return DiskFullError("The server's")
    is_disconnected = isinstance(error, _CLIENT_ERRORS)
    cause = "the connection was lost" if is_disconnected else str(error) or "no response"
    return UnavailableError(f"The database is not available ({cause}). Try again.")


DatabaseDep = Annotated[Database, inject_service(Database)]


async def _open_connection(
    url: str, statement_timeout: float | None, cache_size: int = 0
) -> DirectConnection:
    return await asyncpg.connect(
        url,
        statement_cache_size=cache_size,
        timeout=10,
        command_timeout=statement_timeout,
        connection_class=KeepaliveConnection,
    )


@asynccontextmanager
async def connect_database(address: DatabaseAddress) -> AsyncIterator[Database]:
    """Use one connection to a database that the parent process has started and migrated."""
    connect = partial(_open_connection, address.url)
    pool = ConnectionPool(connect, address.timeouts, init_size=0, max_size=1)
    await pool.open_pool()
    try:
        yield Database(lambda: address.url, pool, pool)
    finally:
        pool.pool.terminate()


@asynccontextmanager
async def open_database(config: Config, data_dir: Path) -> AsyncIterator[Database]:
    """Connect to the external database if configured, or else the embedded one, and migrate it."""
    async with AsyncExitStack() as stack:
        resolve_url: Callable[[], str]
        if config.database_url:
            resolve_url = config.database_url.get_secret_value
        else:
            embedded = EmbeddedPostgres(data_dir)
            stack.enter_context(embedded.hold_usage_lock())
            resolve_url = embedded.ensure_running

        url_task: asyncio.Task[str] | None = None

        async def open_connection(statement_timeout: float | None = None) -> DirectConnection:
            # Resolving the URL for each connection restarts the embedded server if it was killed.
            # Concurrent callers share one attempt.
            nonlocal url_task
            if url_task is None or url_task.done():
                url_task = asyncio.create_task(asyncio.to_thread(resolve_url))
            url = await asyncio.shield(url_task)
            # An external database may be behind a connection pooler, which breaks named prepared
            # statements.
            cache_size = 0 if config.database_url else 256
            return await _open_connection(url, statement_timeout, cache_size)

        try:
            migration_connection = await open_connection()
        except (OSError, ValueError, asyncpg.PostgresError) as error:
            hint = " Check ABREAST_DATABASE_URL." if config.database_url else ""
            # The URL parser's error message may contain the password.
            cause = "its URL is not valid" if isinstance(error, ValueError) else error
            raise UnavailableError(
                f"Could not connect to the database: {str(cause) or 'no response'}.{hint}"
            ) from None
        try:
            server_version = migration_connection.get_server_version().major
            await apply_migrations(migration_connection)
        finally:
            await migration_connection.close()
        timeout = config.timing.database_timeout_seconds
        pools = (
            ConnectionPool(
                open_connection,
                Timeouts.build_default(timeout, server_version),
                init_size=1,
                max_size=8,
            ),
            ConnectionPool(
                open_connection,
                Timeouts.build_long(timeout),
                init_size=0,
                max_size=4,
                max_inactive_connection_lifetime=5,
            ),
        )
        for pool in pools:
            await pool.open_pool()
            stack.callback(pool.pool.terminate)
        yield Database(resolve_url, *pools)
