"""Secrets that lie in the database. Backups hold those rows, but not the key folder."""

import hmac

from django.conf import settings

from vestige.core import ciphers
from vestige.core.errors import CorruptionError


def seal(what: str, secret: str) -> str:
    return ciphers.encrypt(_key(what), what, secret.encode()).hex()


def unseal(what: str, stored: str) -> str:
    if (secret := ciphers.decrypt(_key(what), what, bytes.fromhex(stored))) is None:
        raise CorruptionError(f"The stored {what} is damaged. An administrator can set it anew.")
    return secret.decode()


def _key(what: str) -> bytes:
    return hmac.digest(settings.SECRET_KEY.encode(), what.encode(), "sha256")
