"""User credentials: API tokens, browser sessions and single-use tickets."""

import hashlib
import hmac
import secrets
from datetime import timedelta
from typing import Literal

from abreast.auth.users import OWNER, User
from abreast.db.pool import Database

SESSION_TTL = timedelta(days=30)
_TICKET_TTL = timedelta(minutes=10)


def generate_token() -> str:
    """Generate an API token, with a prefix that lets people and scanners detect a leak."""
    return f"abreast_{secrets.token_urlsafe(32)}"


def hash_secret(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


class TokenStore:
    """Issues and verifies credentials.

    The owner's token is a file in the data directory. All other credentials are stored as hashes in
    the database.
    """

    def __init__(self, database: Database, owner_token: str) -> None:
        self._database = database
        self._owner_token = owner_token

    def is_owner_token(self, token: str) -> bool:
        return hmac.compare_digest(hash_secret(token), hash_secret(self._owner_token))

    async def authenticate_token(self, token: str) -> User | None:
        return OWNER if self.is_owner_token(token) else await self._find_user("token", token)

    async def authenticate_session(self, secret: str) -> User | None:
        return await self._find_user("browser", secret)

    async def open_session(self, user: User, parent_token: str | None = None) -> str:
        """Create a browser session for `user`, and return the secret for its cookie.

        If `parent_token` is given, the session ends when that token is revoked.
        """
        return await self._issue_credential(user, "browser", SESSION_TTL, parent_token)

    async def issue_ticket(self) -> str:
        """Issue a single-use substitute for the owner's token, for output others can read."""
        return await self._issue_credential(OWNER, "ticket", _TICKET_TTL, self._owner_token)

    async def redeem_ticket(self, ticket: str) -> str | None:
        """Consume `ticket`, and return the owner's token if it was valid, or else None."""
        async with self._database.open_user_transaction(OWNER.id) as db:
            is_valid = await db.fetchval(
                "delete from abreast.credentials where kind = 'ticket' and sha256 = $1 "
                "returning expires_at > now() and made_with = $2",
                hash_secret(ticket),
                hash_secret(self._owner_token),
            )
        return self._owner_token if is_valid else None

    async def _find_user(self, kind: Literal["token", "browser"], secret: str) -> User | None:
        rows = await self._database.call_function(
            "abreast.admitted_user(abreast.holder($1, $2, $3))",
            *(kind, hash_secret(secret), hash_secret(self._owner_token)),
        )
        return User(**rows[0]) if rows else None

    async def _issue_credential(
        self,
        user: User,
        kind: Literal["browser", "ticket"],
        ttl: timedelta,
        parent_token: str | None,
    ) -> str:
        secret = secrets.token_urlsafe(32)
        async with self._database.open_user_transaction(user.id) as db:
            await db.execute(
                "with expired as (delete from abreast.credentials where expires_at < now()) "
                "insert into abreast.credentials (kind, sha256, made_with, expires_at) "
                "values ($1, $2, $3, now() + $4::interval)",
                kind,
                hash_secret(secret),
                hash_secret(parent_token) if parent_token else None,
                ttl,
            )
        return secret
