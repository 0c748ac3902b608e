"""Sign-in with Google or any OpenID Connect provider, by authorization code flow with PKCE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from abreast.auth.provider import AuthorizationFlow
from abreast.auth.tokens import hash_secret
from abreast.auth.users import User, authorize_user
from abreast.core.config import GOOGLE_ISSUER, OpenIdConfig
from abreast.core.errors import ForbiddenError, UnauthorizedError, UnavailableError
from abreast.core.text import sanitize_json
from abreast.db.pool import Database

Claims = Mapping[str, Any]


class OpenIdProvider:
    def __init__(self, config: OpenIdConfig, database: Database) -> None:
        self._issuer = config.issuer
        self._client_id = config.client_id
        self._database = database
        host = urlsplit(config.issuer).netloc
        self.name = config.name or ("Google" if config.issuer == GOOGLE_ISSUER else host)
        self._client = OAuth().register(
            "provider",
            client_id=config.client_id,
            client_secret=config.client_secret and config.client_secret.get_secret_value(),
            server_metadata_url=f"{config.issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email profile",
                "code_challenge_method": "S256",
                "timeout": 15,
            },
        )

    async def create_authorization_url(self, flow: AuthorizationFlow) -> str:
        with self._translate_errors():
            request = await self._client.create_authorization_url(
                flow.callback_url,
                state=flow.state,
                nonce=flow.nonce,
                code_verifier=flow.code_verifier,
                # Without this, Google would reuse a rejected account without prompting.
                **({"prompt": "select_account"} if self._issuer == GOOGLE_ISSUER else {}),
            )
        return str(request["url"])

    async def complete_sign_in(self, flow: AuthorizationFlow, query: Mapping[str, str]) -> User:
        if hash_secret(query.get("state", "")) != hash_secret(flow.state):
            raise UnauthorizedError("This sign-in was not started in this browser. Try again.")
        with self._translate_errors():
            claims = sanitize_json(await self._fetch_claims(flow, query.get("code", "")))
        email = claims.get("email")
        # Amazon Cognito and Apple send `email_verified` as the string "true".
        if not isinstance(email, str) or claims.get("email_verified") not in (True, "true"):
            raise ForbiddenError(f"{self.name} has not verified this account's email address.")
        try:
            async with self._database.open_anonymous_transaction() as db:
                user_id = await db.fetchval(
                    "select abreast.sign_in($1, $2, $3, $4, $5)",
                    self._issuer,
                    str(claims["sub"]),
                    email,
                    {"name": claims.get("name"), "picture": claims.get("picture")},
                    is_authoritative_for_domain(self._issuer, claims),
                )
        except asyncpg.UniqueViolationError:
            raise ForbiddenError(
                f"{email} belongs to another account here. Ask an admin."
            ) from None
        if user_id is None:
            raise ForbiddenError(f"{email} is not on this lab's list. Ask an admin to add it.")
        return await authorize_user(self._database, user_id)

    async def authenticate_token(self, token: str) -> User | None:
        return None

    async def _fetch_claims(self, flow: AuthorizationFlow, code: str) -> Claims:
        token = await self._client.fetch_access_token(
            flow.callback_url, code=code, code_verifier=flow.code_verifier
        )
        issuers = [self._issuer, f"{self._issuer}/"]
        if self._issuer == GOOGLE_ISSUER:
            issuers.append(urlsplit(GOOGLE_ISSUER).netloc)
        claims = await self._client.parse_id_token(
            token,
            flow.nonce,
            {"iss": {"values": issuers}, "aud": {"values": [self._client_id]}},
        )
        if claims is None:
            raise UnauthorizedError(f"{self.name} sent no ID token.")
        if "email" in claims:
            return dict(claims)
        user_info = await self._client.userinfo(token=token)
        if user_info.get("sub") != claims["sub"]:
            raise UnauthorizedError(
                f"The user info and the ID token from {self.name} identify different users."
            )
        return dict(user_info)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (AuthlibBaseError, JoseError) as error:
            raise UnauthorizedError(f"The sign-in with {self.name} failed: {error}") from error
        except (httpx2.HTTPError, ValueError) as error:
            raise UnavailableError(
                f"{self.name} sent no valid OpenID response ({error or 'timed out'}). "
                "Try again, or have the setting `openid.issuer` checked."
            ) from error


def is_authoritative_for_domain(issuer: str, claims: Claims) -> bool:
    """Return whether `issuer` proves that the user belongs to their email address's domain.

    A personal Google account can use a work address, and keeps it after its owner leaves the
    organization.
    """
    return issuer != GOOGLE_ISSUER or "hd" in claims or claims["email"].endswith("@gmail.com")
