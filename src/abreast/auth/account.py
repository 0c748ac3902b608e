"""Routes for the current user's account: profile, API tokens, sign-out and deletion."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Request, Response
from pydantic import StringConstraints

from abreast.auth.site import Site
from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER, CurrentUser
from abreast.core.errors import ConflictError, NotFoundError
from abreast.core.routing import create_api_router, inject_service
from abreast.core.schema import Input, Items, Output
from abreast.db.pool import Connection, DatabaseDep

router = create_api_router("Account")


class Account(Output):
    id: UUID
    display_name: str | None
    email: str | None
    avatar_url: str | None
    role: Literal["owner", "admin", "member", "suspended"]
    has_access: bool
    """False if the user is suspended, or the email address is unverified or not allowlisted."""
    created_at: datetime


class NewApiToken(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class ApiToken(Output):
    id: UUID
    name: str
    created_at: datetime


class IssuedApiToken(ApiToken):
    token: str
    """The token, which is returned only once. Only its hash is stored."""


async def read_account(db: Connection, user_id: UUID) -> Account:
    row = await db.fetchrow("select * from abreast.list_users() where id = $1", user_id)
    if row is None:
        raise NotFoundError("user")
    return Account(**row)


async def erase_account(db: Connection, user_id: UUID) -> None:
    """Delete the account `user_id` with all its data. The owner's account cannot be deleted."""
    if user_id == OWNER.id:
        raise ConflictError("The owner's account belongs to the lab, and cannot be deleted.")
    if not await db.fetchval("select abreast.delete_user($1)", user_id):
        raise NotFoundError("user")


@router.get("/account")
async def get_account(user: CurrentUser, database: DatabaseDep) -> Account:
    async with database.open_user_transaction(user.id) as db:
        return await read_account(db, user.id)


@router.delete("/account", status_code=204)
async def delete_account(user: CurrentUser, database: DatabaseDep) -> None:
    """Delete the account with all its data, and remove its address from the allowlist."""
    async with database.allow_long_transactions().open_user_transaction(user.id) as db:
        await erase_account(db, user.id)


@router.post("/account/sign-out", status_code=204)
async def sign_out(
    request: Request,
    response: Response,
    site: Annotated[Site, inject_service(Site)],
    user: CurrentUser,
    database: DatabaseDep,
    everywhere: bool = False,
) -> None:
    """End this browser's session, or all the user's browser sessions if `everywhere` is set.

    API tokens remain valid.
    """
    async with database.open_user_transaction(user.id) as db:
        await db.execute(
            "delete from abreast.credentials where kind = 'browser' and ($1 or sha256 = $2)",
            everywhere,
            hash_secret(site.get_cookie(request, "session") or ""),
        )
    site.set_cookie(request, response, "session")


@router.get("/account/tokens")
async def list_tokens(user: CurrentUser, database: DatabaseDep) -> Items[ApiToken]:
    async with database.open_user_transaction(user.id) as db:
        rows = await db.fetch(
            "select id, name, created_at from abreast.credentials where kind = 'token' "
            "order by name, id"
        )
    return Items(items=[ApiToken(**row) for row in rows])


@router.post("/account/tokens", status_code=201)
async def create_token(
    body: NewApiToken, user: CurrentUser, database: DatabaseDep
) -> IssuedApiToken:
    token = generate_token()
    async with database.open_user_transaction(user.id) as db:
        [row] = await db.fetch(
            "insert into abreast.credentials (kind, name, sha256) values ('token', $1, $2) "
            "returning id, name, created_at",
            body.name,
            hash_secret(token),
        )
    return IssuedApiToken(**row, token=token)


@router.delete("/account/tokens/{token_id}", status_code=204)
async def revoke_token(token_id: UUID, user: CurrentUser, database: DatabaseDep) -> None:
    """Revoke an API token, and end the browser sessions that were created with it."""
    async with database.open_user_transaction(user.id) as db:
        if not await db.fetchval(
            "delete from abreast.credentials where kind = 'token' and id = $1 returning true",
            token_id,
        ):
            raise NotFoundError("token")
