"""The authenticated user of a request, and the route dependencies that provide it."""

from dataclasses import dataclass
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Depends, Request

from abreast.core.errors import ForbiddenError
from abreast.db.pool import Database


@dataclass(frozen=True)
class User:
    id: UUID
    is_admin: bool


LinkScope = Literal["review", "share"]


@dataclass(frozen=True)
class Guest(User):
    """The holder of a link. `id` is the link's id, which owns no row."""

    scope: LinkScope


OWNER = User(UUID("00000000-0000-4000-8000-000000000001"), is_admin=True)


async def authorize_user(database: Database, user_id: UUID | None) -> User:
    """Return the user that an identity provider authenticated as `user_id`.

    Raise `ForbiddenError` if the user has no access or is the owner, who cannot sign in through a
    provider.
    """
    rows = await database.call_function("abreast.admitted_user($1)", user_id)
    if not rows or user_id == OWNER.id:
        raise ForbiddenError(
            "This account has no access. Its address must be verified and on the lab's list. "
            "Ask an admin."
        )
    return User(**rows[0])


async def get_current_principal(request: Request) -> User:
    user: User = request.user
    return user


async def get_current_user(request: Request) -> User:
    user = await get_current_principal(request)
    if isinstance(user, Guest):
        raise ForbiddenError("This route needs an account. A link does not grant access to it.")
    return user


async def _get_current_admin(request: Request) -> User:
    user = await get_current_user(request)
    if not user.is_admin:
        raise ForbiddenError("Only the owner or an admin may do this.")
    return user


CurrentPrincipal = Annotated[User, Depends(get_current_principal)]
"""A user, or a `Guest` on a route that `allow_guests` marks."""
CurrentUser = Annotated[User, Depends(get_current_user)]
CurrentAdmin = Annotated[User, Depends(_get_current_admin)]
