"""Implements `abreast users`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from abreast.auth import team
from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER
from abreast.core.config import load_config
from abreast.core.errors import InvalidInputError
from abreast.db.pool import Connection, open_database


def create_user_token(data_dir: Path, email: str, *, admin: bool) -> str:
    """Return a new API token for the user with `email`, creating the user if necessary."""
    if email.find("@") < 1:
        raise InvalidInputError(f"{email!r} is not an email address.")
    token = generate_token()

    async def create_user() -> None:
        async with _open_owner_transaction(data_dir) as db:
            address = (await team.add_allowlist_entry(db, email)).entry
            user_exists_sql = "select true from abreast.list_users() where email = $1"
            # A user row created here would conflict with the one that Supabase Auth creates.
            if load_config(data_dir).supabase and not await db.fetchval(user_exists_sql, address):
                raise InvalidInputError(
                    "Supabase Auth creates this lab's users. "
                    f"Run `abreast users allow {address}`, and have them sign in first."
                )
            user_id = await db.fetchval(
                "select abreast.add_user($1, $2)", address, hash_secret(token)
            )
            if admin:
                await db.execute("select abreast.set_role($1, 'admin')", user_id)

    asyncio.run(create_user())
    return token


def add_allowlist_entries(data_dir: Path, entries: list[str]) -> None:
    """Add `entries`, which are email addresses or domains, to the sign-in allowlist."""

    async def insert_entries() -> None:
        async with _open_owner_transaction(data_dir) as db:
            for entry in entries:
                await team.add_allowlist_entry(db, entry)

    asyncio.run(insert_entries())


@asynccontextmanager
async def _open_owner_transaction(data_dir: Path) -> AsyncIterator[Connection]:
    async with (
        open_database(load_config(data_dir), data_dir) as database,
        database.open_user_transaction(OWNER.id) as db,
    ):
        yield db
