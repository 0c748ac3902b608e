"""Admin routes for users, and for the allowlist of email addresses and domains."""

import re
from datetime import datetime
from typing import Literal
from uuid import UUID

from abreast.auth.account import Account, erase_account, read_account
from abreast.auth.users import OWNER, CurrentAdmin
from abreast.core.errors import ConflictError, InvalidInputError, NotFoundError
from abreast.core.routing import create_api_router
from abreast.core.schema import Input, Items, Output
from abreast.db.pool import Connection, DatabaseDep

router = create_api_router("Team")

_ENTRY_PATTERN = re.compile(r"([^@\s,;<>*]{1,64}@)?([\w-]{1,63}\.){0,8}[\w-]{1,63}")


class RoleChange(Input):
    role: Literal["admin", "member", "suspended"]


class NewAllowlistEntry(Input):
    entry: str
    """An email address, or a domain such as `example.com`. A domain excludes its subdomains."""


class AllowlistEntry(Output):
    id: UUID
    entry: str
    created_at: datetime


async def add_allowlist_entry(db: Connection, entry: str) -> AllowlistEntry:
    """Validate `entry` and add it to the allowlist. Return the existing row for a duplicate."""
    entry = entry.strip().removeprefix("@")
    if not (entry.isprintable() and _ENTRY_PATTERN.fullmatch(entry)):
        raise InvalidInputError("Give one address, such as ada@example.com, or one domain.")
    [row] = await db.fetch(
        "insert into abreast.allowed (entry) values (abreast.fold_address($1)) "
        "on conflict (entry) do update set entry = excluded.entry returning *",
        entry,
    )
    return AllowlistEntry(**row)


@router.get("/users")
async def list_users(admin: CurrentAdmin, database: DatabaseDep) -> Items[Account]:
    async with database.open_user_transaction(admin.id) as db:
        rows = await db.fetch("select * from abreast.list_users() order by role <> 'owner', email")
    return Items(items=[Account(**row) for row in rows])


@router.patch("/users/{user_id}")
async def change_role(
    user_id: UUID, change: RoleChange, admin: CurrentAdmin, database: DatabaseDep
) -> Account:
    """Change a user's role.

    A suspended user keeps their data, but has no access even if they are on the allowlist.
    """
    if user_id in {OWNER.id, admin.id}:
        raise ConflictError("You cannot change your own role, or the owner's.")
    async with database.open_user_transaction(admin.id) as db:
        await db.execute("select abreast.set_role($1, $2)", user_id, change.role)
        return await read_account(db, user_id)


@router.delete("/users/{user_id}", status_code=204)
async def delete_user(user_id: UUID, admin: CurrentAdmin, database: DatabaseDep) -> None:
    """Delete the account with all its data, and remove its address from the allowlist."""
    async with database.allow_long_transactions().open_user_transaction(admin.id) as db:
        await erase_account(db, user_id)


@router.get("/allowed")
async def list_allowed(admin: CurrentAdmin, database: DatabaseDep) -> Items[AllowlistEntry]:
    async with database.open_user_transaction(admin.id) as db:
        rows = await db.fetch("select * from abreast.allowed order by entry like '%@%', entry")
    return Items(items=[AllowlistEntry(**row) for row in rows])


@router.post("/allowed", status_code=201)
async def add_allowed(
    body: NewAllowlistEntry, admin: CurrentAdmin, database: DatabaseDep
) -> AllowlistEntry:
    async with database.open_user_transaction(admin.id) as db:
        return await add_allowlist_entry(db, body.entry)


@router.delete("/allowed/{allowed_id}", status_code=204)
async def remove_allowed(allowed_id: UUID, admin: CurrentAdmin, database: DatabaseDep) -> None:
    """Remove an allowlist entry.

    Users who match no other entry lose access, but their data is kept.
    """
    async with database.open_user_transaction(admin.id) as db:
        query = "delete from abreast.allowed where id = $1 returning true"
        if not await db.fetchval(query, allowed_id):
            raise NotFoundError("entry")
        if not await db.fetchval("select abreast.is_admitted($1)", admin.id):
            raise ConflictError("That would lock you out. Add your own address first.")
