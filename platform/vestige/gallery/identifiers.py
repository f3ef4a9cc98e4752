"""A person's identifier: encrypted in their vault, and a keyed hash everywhere else."""

import hmac
import unicodedata
from functools import lru_cache
from uuid import UUID

from django.conf import settings

from unlearning.readers.tables import clean_identifier
from vestige.core.errors import InputError
from vestige.core.home import Home
from vestige.gallery.vault import Vault

MAX_LENGTH = 200
_VAULT_NAME = "identifier"


def checked_identifier(identifier: str) -> str:
    identifier = clean_identifier(identifier)
    if not 0 < len(identifier) <= MAX_LENGTH:
        raise InputError(f"An identifier has between 1 and {MAX_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in identifier):
        raise InputError("An identifier holds a control character, or bytes that are not UTF-8.")
    return identifier


def is_identifier(text: str) -> bool:
    try:
        return bool(checked_identifier(text))
    except InputError:
        return False


def pseudonym_of(identifier: str) -> str:
    return keyed(checked_identifier(identifier))


def search_key(text: str) -> str:
    """Finds a name or an address again, however it is spaced or capitalised. Empty for nothing."""
    plain = clean_identifier(text).casefold()
    return plain and keyed(f"\0search {plain}")


def keyed(text: str) -> str:
    """Any use but an identifier's starts with a NUL and its own word, so that none collide."""
    return hmac.digest(_secret_of(settings.HOME), text.encode(errors="replace"), "sha256").hex()


@lru_cache(maxsize=1)
def _secret_of(home: Home) -> bytes:
    return home.pseudonym_secret.read_bytes()


def store_identifier(person_id: UUID, identifier: str) -> None:
    Vault(person_id).write(_VAULT_NAME, clean_identifier(identifier).encode())


def identifier_of(person_id: UUID) -> str | None:
    """None once the person is erased."""
    found = Vault(person_id).find(_VAULT_NAME)
    return found.decode() if found else None
