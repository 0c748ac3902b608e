"""Encrypts the API keys that are stored in the database."""

import base64
import hashlib

from pydantic import SecretStr

from abreast.core.errors import InvalidInputError


class ApiKeyCipher:
    """Encrypts and decrypts API keys with a secret that is stored outside the database."""

    def __init__(self, secret: str) -> None:
        self._key = base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest())

    def encrypt_key(self, key: SecretStr) -> bytes:
        from cryptography.fernet import Fernet

        return Fernet(self._key).encrypt(key.get_secret_value().encode())

    def decrypt_key(self, ciphertext: bytes) -> SecretStr:
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return SecretStr(Fernet(self._key).decrypt(ciphertext).decode())
        except InvalidToken:
            raise InvalidInputError(
                "Its saved key was encrypted with another secret. Enter the key again in Settings."
            ) from None
