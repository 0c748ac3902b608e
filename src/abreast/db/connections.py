"""A connection pool whose statements all have timeouts, and that replaces silent connections."""

import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import asyncpg
import pydantic_core

from abreast.core.errors import UnavailableError

if TYPE_CHECKING:
    type DirectConnection = asyncpg.Connection[asyncpg.Record]
else:
    DirectConnection = asyncpg.Connection

# The kernel closes a connection whose peer has not answered for 30 seconds. On macOS, TCP_KEEPIDLE
# is named TCP_KEEPALIVE.
_TCP_OPTIONS = {
    "TCP_KEEPIDLE": 15,
    "TCP_KEEPALIVE": 15,
    "TCP_KEEPINTVL": 5,
    "TCP_KEEPCNT": 3,
}
_LONG_STATEMENT_SECONDS = 6 * 3600
_LONG_IDLE_SECONDS = 300


class KeepaliveConnection(asyncpg.Connection):
    """A connection with TCP keepalive, for which asyncpg has no option."""

    def __init__(self, protocol: Any, transport: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(protocol, transport, *args, **kwargs)
        connection_socket = transport.get_extra_info("socket")
        if connection_socket.family != socket.AF_UNIX:
            connection_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TCP_OPTIONS.items():
                if option := getattr(socket, name, None):
                    connection_socket.setsockopt(socket.IPPROTO_TCP, option, value)


@dataclass(frozen=True)
class Timeouts:
    """The timeouts of one class of transactions, in seconds."""

    response: float
    """For `begin`, `rollback` and function calls."""
    commit: float
    """For `commit`, and for acquiring a connection."""
    statement: float
    settings_sql: str
    """Sets the server's timeouts, which release the locks of a client that has gone silent."""

    @classmethod
    def build_default(cls, timeout_seconds: float, server_version: int) -> Self:
        settings = {"idle_in_transaction_session_timeout": timeout_seconds}
        # A session that waits for the second half of a statement does not count as idle.
        if server_version >= 17:
            settings["transaction_timeout"] = 5 * timeout_seconds
        return cls(timeout_seconds, timeout_seconds, 4 * timeout_seconds, _build_set_sql(settings))

    @classmethod
    def build_long(cls, timeout_seconds: float) -> Self:
        """Return timeouts that also override the database's own `statement_timeout`."""
        settings = {
            "idle_in_transaction_session_timeout": max(timeout_seconds, _LONG_IDLE_SECONDS),
            "statement_timeout": _LONG_STATEMENT_SECONDS,
        }
        # A commit checks deferred constraints, so it is as slow as a statement.
        return cls(
            timeout_seconds,
            _LONG_STATEMENT_SECONDS,
            _LONG_STATEMENT_SECONDS,
            _build_set_sql(settings),
        )


def _build_set_sql(seconds_by_setting: dict[str, float]) -> str:
    return "".join(
        f"set local {name} = {round(seconds * 1000)};"
        for name, seconds in seconds_by_setting.items()
    )


class ConnectionPool:
    """An asyncpg pool with `timeouts`. Call `open_pool` before use."""

    def __init__(
        self,
        connect: Callable[[float], Awaitable[DirectConnection]],
        timeouts: Timeouts,
        **pool_options: Any,
    ) -> None:
        """`connect` opens a connection with the given statement timeout."""
        self.timeouts = timeouts
        self._open_times: WeakKeyDictionary[DirectConnection, float] = WeakKeyDictionary()
        self._request_times: dict[object, float] = {}

        async def open_connection(*_: Any, **__: Any) -> DirectConnection:
            connection = await connect(timeouts.statement)
            self._open_times[connection] = time.monotonic()
            return connection

        self.pool: asyncpg.Pool[asyncpg.Record] = asyncpg.create_pool(
            connect=open_connection,
            init=_register_type_codecs,
            reset=_skip_reset,
            min_size=0,
            **pool_options,
        )

    async def open_pool(self) -> None:
        await self.pool

    async def wait_for_response[T](self, request: Awaitable[T]) -> T:
        """Await a `request` that has a timeout and that a working connection answers at once.

        If it times out, all connections that were open when it was sent are terminated. They have
        probably gone silent together, and would otherwise time out one after another.
        """
        self._request_times[request] = sent_at = time.monotonic()
        try:
            return await request
        except TimeoutError:
            for connection, opened_at in list(self._open_times.items()):
                if opened_at <= sent_at:
                    connection.terminate()
            raise
        finally:
            del self._request_times[request]

    def require_no_overdue_response(self, max_seconds: float) -> None:
        """Raise `UnavailableError` if `wait_for_response` has waited longer than `max_seconds`."""
        now = time.monotonic()
        if now - min(self._request_times.values(), default=now) > max_seconds:
            raise UnavailableError(
                f"A database connection has not responded for {max_seconds:g} seconds."
            )


async def _register_type_codecs(connection: DirectConnection) -> None:
    for name in ("json", "jsonb"):
        await connection.set_type_codec(
            name,
            schema="pg_catalog",
            encoder=lambda value: pydantic_core.to_json(value, inf_nan_mode="null").decode(),
            decoder=pydantic_core.from_json,
        )
    # asyncpg introspects each array type on first use. Introspecting several types in one query
    # costs no more than introspecting one.
    await connection.fetch("select null::uuid[], null::integer[], null::record[]")


async def _skip_reset(_: DirectConnection) -> None:
    """Skip the pool's reset query, which is unnecessary as no state outlives a transaction."""
