"""Encryption of secrets at rest, under the installation's encryption key."""

import base64
import hmac

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(encrypted: str) -> str:
    try:
        return _cipher().decrypt(encrypted).decode()
    except InvalidToken:
        raise ImproperlyConfigured("CAPYWEB_ENCRYPTION_KEY is not the key that this database was used with.") from None


def fingerprint(text: str) -> str:
    """Equal for equal texts, and useless for guessing a password that is part of one."""
    return hmac.digest(_key(b"fingerprint"), text.encode(), "sha256").hex()


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_key(b"seal")))


def _key(purpose: bytes) -> bytes:
    if not settings.ENCRYPTION_KEY:
        raise ImproperlyConfigured("CAPYWEB_ENCRYPTION_KEY is not set.")
    return hmac.digest(settings.ENCRYPTION_KEY.encode(), purpose, "sha256")
