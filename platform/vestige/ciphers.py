"""Encrypted files: a format byte, a 12-byte nonce, then AES-256-GCM bound to a context."""

import os
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
_FORMAT = b"\x01"
_NONCE_BYTES = 12


def encrypt(key: bytes, context: str, content: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return _FORMAT + nonce + AESGCM(key).encrypt(nonce, content, _FORMAT + context.encode())


def decrypt(key: bytes, context: str, stored: bytes) -> bytes | None:
    """None if the key or the context is wrong, or the file was changed."""
    nonce, sealed = stored[1 : 1 + _NONCE_BYTES], stored[1 + _NONCE_BYTES :]
    try:
        return AESGCM(key).decrypt(nonce, sealed, stored[:1] + context.encode())
    except (InvalidTag, ValueError):
        return None


def shred(path: Path, leave: Callable[[], object] | None = None) -> None:
    """Take a key's file out of use, by `leave` or by deleting it, then overwrite its blocks."""
    try:
        file = path.open("r+b")
    except FileNotFoundError:
        return
    with file:
        leave() if leave else path.unlink(missing_ok=True)
        file.write(bytes(os.fstat(file.fileno()).st_size))
        file.flush()
        os.fsync(file.fileno())
