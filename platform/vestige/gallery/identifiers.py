"""A person's identifier: encrypted in their vault, and a keyed hash everywhere else."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from uuid import UUID

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from django.conf import settings

from unlearning.readers.tables import clean_identifier
from vestige.core.errors import InputError
from vestige.core.home import Home
from vestige.gallery.vault import Vault

MAX_LENGTH = 200
_VAULT_NAME = "identifier"
_CONTROL_OR_SURROGATE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked_identifier(identifier: str) -> str:
    identifier = clean_identifier(identifier)
    if not 0 < len(identifier) <= MAX_LENGTH:
        raise InputError(f"An identifier has between 1 and {MAX_LENGTH} characters.")
    if _CONTROL_OR_SURROGATE.search(identifier):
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
    return next(digests_of([text])).hex()


def digests_of(texts: Iterable[str]) -> Iterator[bytes]:
    """What `keyed` gives of each, as bytes."""
    begun = _keyed_with(settings.HOME)
    for text in texts:
        (each := begun.copy()).update(text.encode(errors="replace"))
        yield each.finalize()


@lru_cache(maxsize=1)
def _keyed_with(home: Home) -> HMAC:
    return HMAC(home.pseudonym_secret.read_bytes(), SHA256())


def store_identifier(person_id: UUID, identifier: str) -> None:
    Vault(person_id).write(_VAULT_NAME, clean_identifier(identifier).encode())


def identifier_of(person_id: UUID) -> str | None:
    """None once the person is erased."""
    found = Vault(person_id).find(_VAULT_NAME)
    return found.decode() if found else None
