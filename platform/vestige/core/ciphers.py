"""Encrypted files: a format byte, a 12-byte nonce, then AES-256-GCM bound to a context."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from vestige.core.errors import CorruptionError

KEY_BYTES = 32
_FORMAT = b"\x01"
_NONCE_BYTES, _TAG_BYTES = 12, 16
PIECE_BYTES = 4 << 20
SEALED_BYTES = len(_FORMAT) + _NONCE_BYTES + PIECE_BYTES + _TAG_BYTES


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


def encrypt_pieces(key: bytes, context: str, content: Iterable[bytes]) -> Iterator[bytes]:
    """In numbered pieces, since AES-GCM takes at most 2 GB at once. The last is a short one."""
    held, numbers = bytearray(), count()
    for given in content:
        for start in range(0, len(given), PIECE_BYTES):
            held += given[start : start + PIECE_BYTES]
            if len(held) >= PIECE_BYTES:
                yield encrypt(key, f"{context}/{next(numbers)}", bytes(held[:PIECE_BYTES]))
                del held[:PIECE_BYTES]
    yield encrypt(key, f"{context}/{next(numbers)}", bytes(held))


def decrypt_piece(key: bytes, context: str, number: int, sealed: bytes) -> bytes:
    if (piece := decrypt(key, f"{context}/{number}", sealed)) is None:
        raise CorruptionError("An encrypted file is damaged, or has another key.")
    return piece


def decrypt_stream(key: bytes, context: str, source: IO[bytes]) -> Iterator[bytes]:
    for number in count():
        yield (piece := decrypt_piece(key, context, number, source.read(SEALED_BYTES)))
        if len(piece) < PIECE_BYTES:
            return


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
