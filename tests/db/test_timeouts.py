"""The pool's timeouts, on a database of the shared lab's PostgreSQL server."""

import asyncio
import os
import socket
from contextlib import closing
from urllib.parse import urlsplit
from uuid import uuid4

import psutil
import pytest

from abreast.auth.users import OWNER
from abreast.core.config import Config
from abreast.core.errors import StatementTimeoutError, UnavailableError
from abreast.db.pool import open_database
from benchmarks.drill.database_proxy import DatabaseProxy

LOCK_SQL = "select pg_advisory_xact_lock(15)"


@pytest.fixture(scope="module")
def database_url(lab):
    name = f"timeouts_{uuid4().hex}"
    lab.run_sql(f"create database {name}")
    return lab.get_database_url(name)


@pytest.fixture
def run_with_database(tmp_path):
    def run_test(run_scenario, url, timeout_seconds):
        config = Config(database_url=url, timing={"database_timeout_seconds": timeout_seconds})

        async def run_in_pool():
            async with open_database(config, tmp_path) as database, asyncio.timeout(60):
                await run_scenario(database)

        asyncio.run(run_in_pool())

    return run_test


def test_statement_timeout_is_retried_four_times_then_raised(run_with_database, database_url):
    attempts = []

    async def run_slow_statement(db):
        attempts.append(1)
        await db.execute("select pg_sleep(0.4)")

    async def run_scenario(database):
        with pytest.raises(StatementTimeoutError, match="statement_timeout"):
            await database.run_with_retry(OWNER.id, run_slow_statement)
        assert len(attempts) == 5
        await database.allow_long_transactions().run_with_retry(OWNER.id, run_slow_statement)

    run_with_database(run_scenario, f"{database_url}?statement_timeout=200", 0.5)


def test_slow_statement_is_cancelled_except_in_a_long_transaction(run_with_database, database_url):
    async def run_slow_statement(database, seconds):
        async with database.open_anonymous_transaction() as db:
            return await db.fetchval("select 1 from pg_sleep($1)", seconds)

    async def run_scenario(database):
        long_task = asyncio.create_task(run_slow_statement(database.allow_long_transactions(), 2.6))
        with pytest.raises(StatementTimeoutError):
            await run_slow_statement(database, 30)
        assert await long_task == 1

    run_with_database(run_scenario, database_url, 0.5)


def test_silent_commit_fails_health_check_then_times_out_and_releases_its_locks(
    run_with_database, database_url
):
    async def take_lock(database):
        async with database.open_anonymous_transaction() as db:
            await db.execute(LOCK_SQL)

    async def run_scenario(database):
        silenced = proxy.silence_at_commit(LOCK_SQL.encode(), deliver_commit=False)
        commit_task = asyncio.create_task(take_lock(database))
        await asyncio.to_thread(silenced.wait, 30)
        await asyncio.sleep(0.6)
        with pytest.raises(UnavailableError, match="has not responded"):
            await database.check_health()
        with pytest.raises(UnavailableError):
            await commit_task
        await database.run_with_retry(OWNER.id, lambda db: db.execute(LOCK_SQL))
        await database.check_health()

    with closing(DatabaseProxy(database_url)) as proxy:
        run_with_database(run_scenario, proxy.url, 1.5)


def test_connections_have_tcp_keepalive(run_with_database, database_url):
    """This pins the constructor of `asyncpg.Connection`, which is not a documented API."""

    async def run_scenario(database):
        async with database.open_anonymous_transaction():
            [descriptor] = [
                connection.fd
                for connection in psutil.Process().net_connections()
                if connection.raddr and connection.raddr.port == port
            ]
            with socket.socket(fileno=os.dup(descriptor)) as database_socket:
                assert database_socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
                assert database_socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 5

    port = urlsplit(database_url).port
    run_with_database(run_scenario, database_url, 15)
