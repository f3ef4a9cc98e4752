"""Objects that are each encrypted under a key of their own, which lies in the key folder.

Deleting one destroys its key, so it does not matter what the store keeps of deleted objects.
"""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from unlearning.files import write_atomically
from vestige.core import ciphers
from vestige.core.buckets import Object
from vestige.core.errors import CorruptionError
from vestige.core.seekable import Seekable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_MARK = b"Vestige encrypted object 1\n"


@dataclass(frozen=True, kw_only=True)
class EncryptedObject(Object):
    """`keys` has those of all objects under `top`. One that lacks our mark is read as it is."""

    keys: Path
    top: str

    @property
    def key_file(self) -> Path:
        return self.keys / self._name_within

    def is_encrypted(self) -> bool:
        with super().open("rb") as file:
            return file.read(len(_MARK)) == _MARK

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        file = super().open(mode)
        if file.read(len(_MARK)) != _MARK:
            file.seek(0)
            return file
        try:
            key = self.key_file.read_bytes()
        except OSError:
            file.close()
            raise
        return io.BufferedReader(_Decrypted(file, key, self._name_within))

    def write(self, pieces: Iterable[bytes]) -> None:
        """It keeps any key that it has, since a restored copy shares that with its original."""
        write_atomically(self.key_file, os.urandom(ciphers.KEY_BYTES), replace=False)
        sealed = ciphers.encrypt_pieces(self.key_file.read_bytes(), self._name_within, pieces)
        super().write(chain([_MARK], sealed))

    def unlink(self, *, missing_ok: Literal[True]) -> None:
        if self.key_file.is_file():
            ciphers.shred(self.key_file)
        super().unlink(missing_ok=missing_ok)

    @property
    def _name_within(self) -> str:
        # Somebody else's object may be called anything, and must not lead out of the folder.
        return self.key.removeprefix(f"{self.top}/").replace("/", " ").lstrip(".")[-200:]


class _Decrypted(Seekable):
    def __init__(self, file: io.BufferedReader, key: bytes, context: str) -> None:
        self._file, self._key, self._context = file, key, context
        self._number, self._piece = -1, b""
        assert isinstance(file.raw, Seekable)
        whole, rest = divmod(file.raw.size - len(_MARK), ciphers.SEALED_BYTES)
        if (last := rest - (ciphers.SEALED_BYTES - ciphers.PIECE_BYTES)) < 0:
            raise CorruptionError("An encrypted file is cut short.")
        super().__init__(whole * ciphers.PIECE_BYTES + last)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        number, start = divmod(min(self._position, self.size), ciphers.PIECE_BYTES)
        if number != self._number:
            self._file.seek(len(_MARK) + number * ciphers.SEALED_BYTES)
            sealed = self._file.read(ciphers.SEALED_BYTES)
            self._piece = ciphers.decrypt_piece(self._key, self._context, number, sealed)
            self._number = number
        part = self._piece[start : start + len(view := memoryview(buffer))]
        view[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        self._file.close()
        super().close()
