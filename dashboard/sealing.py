"""URLs carry passwords, so they are stored encrypted: a copy of the database alone must not give them away."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def seal(url: str) -> str:
    return _cipher().encrypt(url.encode()).decode()


def unseal(sealed: str) -> str | None:
    """None if it was sealed under another secret key."""
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        return None


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("queuewatch.sealing", "url", algorithm="sha256").digest()))
