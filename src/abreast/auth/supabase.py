"""Sign-in through Supabase Auth, whose access tokens are also accepted by the API."""

import asyncio
import math
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import httpx2
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import JWKRegistry, Key, OctKey

from abreast.auth.provider import AuthorizationFlow
from abreast.auth.users import User, authorize_user
from abreast.core.config import SupabaseConfig
from abreast.core.errors import UnauthorizedError, UnavailableError
from abreast.db.pool import Database

_ALGORITHMS = {"oct": "HS256", "EC": "ES256", "RSA": "RS256"}
_KEY_CACHE_TTL_SECONDS = 600
# This limits the rate of key refreshes, however many tokens have an unknown key ID.
_MIN_REFRESH_INTERVAL_SECONDS = 2


class SupabaseAuth:
    def __init__(self, config: SupabaseConfig, database: Database) -> None:
        self.name = config.provider.title()
        self._config = config
        self._database = database
        self._url = f"{config.url}/auth/v1"
        secret = config.jwt_secret
        self._secret = OctKey.import_key(secret.get_secret_value()) if secret else None
        self._keys: dict[str | None, Key] = {}
        self._refresh_attempted_at = self._fetched_at = -math.inf
        self._last_error = ""
        self._refresh_lock = asyncio.Lock()

    async def create_authorization_url(self, flow: AuthorizationFlow) -> str:
        query = {
            "provider": self._config.provider,
            "redirect_to": flow.callback_url,
            "code_challenge": create_s256_code_challenge(flow.code_verifier),
            "code_challenge_method": "s256",
        }
        return f"{self._url}/authorize?{urlencode(query)}"

    async def complete_sign_in(self, flow: AuthorizationFlow, query: Mapping[str, str]) -> User:
        """Exchange the authorization code in `query` for a token, and return its user.

        Supabase manages the OAuth state itself. The PKCE verifier binds the code to this browser.
        """
        token_request = {"auth_code": query.get("code", ""), "code_verifier": flow.code_verifier}
        session = await self._send_request("/token?grant_type=pkce", token_request)
        if user := await self.authenticate_token(session.get("access_token", "")):
            return user
        raise UnauthorizedError(
            "Supabase's token could not be verified. A project that signs with the legacy secret "
            "needs the setting `supabase.jwt_secret`."
        )

    async def authenticate_token(self, token: str) -> User | None:
        claims_registry = jwt.JWTClaimsRegistry(
            leeway=10,
            iss={"essential": True, "value": self._url},
            aud={"essential": True, "value": "authenticated"},
            role={"essential": True, "value": "authenticated"},
            exp={"essential": True},
            sub={"essential": True},
        )
        try:
            key = await self._get_verification_key(jws.extract_compact(token.encode()).headers())
            if key is None:
                return None
            # The algorithm is determined by the key type, never by the token's header.
            claims = jwt.decode(token, key, [_ALGORITHMS[key.key_type]]).claims
            claims_registry.validate(claims)
            user_id = UUID(claims["sub"])
        except JoseError, ValueError, TypeError, AttributeError:  # A header may be any JSON.
            return None
        # The email address in the claims is not trusted, because users can edit their own
        # `user_metadata`.
        return await authorize_user(self._database, user_id)

    async def _get_verification_key(self, header: Mapping[str, Any]) -> Key | None:
        is_legacy, key_id = header.get("alg") == "HS256", header.get("kid")
        if self._is_stale() or not (is_legacy or key_id in self._keys):
            await self._refresh_keys()
        if self._is_stale():
            raise UnavailableError(self._last_error)
        return self._secret if is_legacy else self._keys.get(key_id)

    def _is_stale(self) -> bool:
        return time.monotonic() - self._fetched_at > _KEY_CACHE_TTL_SECONDS

    async def _refresh_keys(self) -> None:
        async with self._refresh_lock:
            if time.monotonic() - self._refresh_attempted_at < _MIN_REFRESH_INTERVAL_SECONDS:
                return
            try:
                self._keys = await self._fetch_keys()
                self._fetched_at = time.monotonic()
            except (UnavailableError, UnauthorizedError) as error:
                self._last_error = str(error)
            self._refresh_attempted_at = time.monotonic()

    async def _fetch_keys(self) -> dict[str | None, Key]:
        if (await self._send_request("/settings")).get("mailer_autoconfirm"):
            raise UnavailableError(
                "This Supabase project treats any address as verified, so its tokens are refused. "
                "Turn on Confirm email in its settings."
            )
        jwks = (await self._send_request("/.well-known/jwks.json")).get("keys", [])
        return {
            key.get("kid"): JWKRegistry.import_key(key)
            for key in jwks
            if key.get("kty") in {"EC", "RSA"}
        }

    async def _send_request(self, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        try:
            async with httpx2.AsyncClient(timeout=15) as http:
                response = await http.request(
                    "POST" if body else "GET",
                    self._url + path,
                    json=body,
                    headers={"apikey": self._config.publishable_key},
                )
            payload: dict[str, Any] = response.json()
        except (httpx2.HTTPError, ValueError) as error:
            raise UnavailableError(
                f"Supabase Auth did not respond ({error or 'timed out'}). Try again."
            ) from error
        if not response.is_success:
            cause = payload.get("msg") or payload.get("message") or response.status_code
            raise UnauthorizedError(f"Supabase Auth rejected the request: {cause}")
        return payload
