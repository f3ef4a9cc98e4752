"""One person's files, encrypted under a key of their own.

A file is a format byte, a 12-byte nonce, then AES-256-GCM ciphertext bound to the person and
the file's name. Destroying the key makes every copy of the files unreadable.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from unlearning.files import write_atomically
from vestige.errors import CorruptionError

_FORMAT = b"\x01"
_NONCE_BYTES = 12
_KEY_BYTES = 32


class Vault:
    def __init__(self, person_id: UUID) -> None:
        self._person_id = person_id
        self._folder: Path = settings.HOME.vault / str(person_id)
        self._key_folder: Path = settings.HOME.keys / "people" / str(person_id)

    def create_key(self) -> None:
        write_atomically(self._key_folder / "key", os.urandom(_KEY_BYTES), replace=False)

    def write(self, name: str, content: bytes) -> None:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher().encrypt(nonce, content, self._context(name))
        write_atomically(self._folder / name, _FORMAT + nonce + sealed)

    def read(self, name: str) -> bytes:
        cipher = self._cipher()
        try:
            stored = (self._folder / name).read_bytes().removeprefix(_FORMAT)
            return cipher.decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], self._context(name))
        except (FileNotFoundError, InvalidTag, ValueError):
            raise CorruptionError(
                f"The vault's file {self._person_id}/{name} is missing or damaged."
            ) from None

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("*"))

    def delete_files(self, *, keeping: Collection[str] = ()) -> None:
        for name in set(self.names()) - set(keeping):
            (self._folder / name).unlink(missing_ok=True)

    def destroy(self) -> None:
        """Overwrite and delete the key, then whatever files remain."""
        for path in self._key_folder.glob("*"):
            with path.open("r+b") as file:
                file.write(bytes(_KEY_BYTES))
                file.flush()
                os.fsync(file.fileno())
        for folder in (self._key_folder, self._folder):
            if folder.exists():
                shutil.rmtree(folder)

    def exists(self) -> bool:
        return self._key_folder.exists() or self._folder.exists()

    def _cipher(self) -> AESGCM:
        try:
            return AESGCM((self._key_folder / "key").read_bytes())
        except (FileNotFoundError, ValueError):
            raise CorruptionError(f"The key of person {self._person_id} is gone.") from None

    def _context(self, name: str) -> bytes:
        return _FORMAT + f"{self._person_id}/{name}".encode()
