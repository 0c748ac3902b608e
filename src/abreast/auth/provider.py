"""The interface between the sign-in handler and an identity provider."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from abreast.auth.users import User


@dataclass(frozen=True)
class AuthorizationFlow:
    """The parameters of one browser's OAuth authorization flow.

    All values are derived from a secret in that browser's cookie, so any node can complete the
    flow, but no other browser can.
    """

    secret: str
    callback_url: str

    @property
    def state(self) -> str:
        return self._derive_value(b"state")

    @property
    def nonce(self) -> str:
        return self._derive_value(b"nonce")

    @property
    def code_verifier(self) -> str:
        return self._derive_value(b"code_verifier")

    def _derive_value(self, purpose: bytes) -> str:
        return hmac.digest(self.secret.encode(), purpose, "sha256").hex()


class IdentityProvider(Protocol):
    """An external service that authenticates users."""

    name: str

    async def create_authorization_url(self, flow: AuthorizationFlow) -> str:
        """Return the provider URL that the browser is redirected to for sign-in."""

    async def complete_sign_in(self, flow: AuthorizationFlow, query: Mapping[str, str]) -> User:
        """Verify the callback parameters in `query`, and return the authenticated user."""

    async def authenticate_token(self, token: str) -> User | None:
        """Return the user of a provider-issued `token`, or None if the API rejects it."""
