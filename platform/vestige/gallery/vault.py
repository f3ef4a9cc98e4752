"""The files of one person, request, upload or shard, encrypted under a key of their own.

Each file's key is derived from that one. Destroying it makes every copy of the files unreadable,
in backups too.
"""

import hmac
import os
from collections.abc import Collection
from enum import StrEnum
from functools import partial
from pathlib import Path
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel, ConfigDict, ValidationError

from unlearning.files import write_atomically
from vestige.core import ciphers, file_storage
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.core.home import Home

# Files named so can be made again from the others. No backup holds them.
CACHE = "cache-"


class _Key(BaseModel):
    """`kept` has the keys of the files that outlived an earlier `secret`."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    pseudonym: str
    secret: bytes
    kept: dict[str, bytes] = {}
    revoked: set[str] = set()

    def of(self, name: str) -> bytes:
        return self.kept.get(name) or hmac.digest(self.secret, name.encode(), "sha256")


class Shelf(StrEnum):
    """Each has its own lifetime."""

    PEOPLE = "people"
    # A request's contact details and correspondence, until they are purged.
    CASES = "cases"
    # Its attachments and photos, which go with the person.
    EVIDENCE = "evidence"
    # On their way to a worker, and never backed up.
    UPLOADS = "uploads"
    # What it takes to find somebody in outside systems, until their erasure ends.
    REMOTE = "remote"
    # A shard of a model, until anybody in it is erased.
    SHARDS = "shards"

    @property
    def folder(self) -> StoredPath:
        home: Home = settings.HOME
        match self:
            case Shelf.PEOPLE:
                return home.vault
            case Shelf.UPLOADS:
                return home.uploads
            case Shelf.REMOTE:
                return home.keys / "remote-notes"
        return home.vault / self

    @property
    def key_folder(self) -> Path:
        home: Home = settings.HOME
        return home.keys / self

    def made_at(self, owner: UUID) -> float:
        """When its key was. 0 if there is none."""
        try:
            return (self.key_folder / str(owner)).stat().st_mtime
        except FileNotFoundError:
            return 0

    def owners(self) -> set[UUID]:
        """Of every key."""
        return {UUID(folder.name) for folder in self.key_folder.glob("*-*")}


class Vault:
    def __init__(self, owner: UUID, shelf: Shelf = Shelf.PEOPLE) -> None:
        self._owner = owner
        self._folder = shelf.folder / str(owner)
        self._key_file = shelf.key_folder / str(owner) / "key"

    def create_key(self, pseudonym: str = "") -> None:
        """Unless there is one."""
        if self.has_key():
            return
        key = _Key(pseudonym=pseudonym, secret=os.urandom(ciphers.KEY_BYTES))
        write_atomically(self._key_file, key.model_dump_json().encode(), replace=False)

    def begin(self, name: str, content: bytes) -> None:
        """Make the key and the first file of an owner whose row is not yet committed.

        Nobody can be reading them, so they are written in place, which is quicker.
        """
        key = _Key(pseudonym="", secret=os.urandom(ciphers.KEY_BYTES))
        sealed = ciphers.encrypt(key.of(name), f"{self._owner}/{name}", content)
        _write_new(self._key_file, key.model_dump_json().encode())
        path = self._folder / name
        _write_new(path, sealed) if isinstance(path, Path) else file_storage.write(path, sealed)

    def write(self, name: str, content: bytes) -> None:
        sealed = ciphers.encrypt(self._key().of(name), f"{self._owner}/{name}", content)
        file_storage.write(self._folder / name, sealed)

    def read(self, name: str) -> bytes:
        key = self._key().of(name)
        try:
            stored = (self._folder / name).read_bytes()
        except FileNotFoundError:
            stored = b""
        if (content := ciphers.decrypt(key, f"{self._owner}/{name}", stored)) is None:
            raise CorruptionError(f"The vault's file {self._owner}/{name} is missing or damaged.")
        return content

    def find(self, name: str) -> bytes | None:
        """None if it was never written, has been destroyed, or is damaged."""
        try:
            return self.read(name)
        except CorruptionError:
            return None

    def names(self) -> list[str]:
        return sorted(path.name for path in file_storage.files_in(self._folder))

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def delete_files(self, *, keeping: Collection[str] = ()) -> None:
        for name in set(self.names()) - set(keeping):
            self.delete(name)

    def revoke(self, names: Collection[str]) -> None:
        """Make every copy of these files unreadable, and of the caches. The others still open."""
        staying = {name for name in self.names() if not name.startswith(CACHE)} - set(names)
        old = self._key()
        new = _Key(
            pseudonym=old.pseudonym,
            secret=os.urandom(ciphers.KEY_BYTES),
            kept={name: old.of(name) for name in (staying | set(old.kept)) - set(names)},
            revoked=old.revoked | set(names),
        )
        content = new.model_dump_json().encode()
        ciphers.shred(self._key_file, lambda: write_atomically(self._key_file, content))
        self.delete_files(keeping=staying)

    @property
    def revoked(self) -> set[str]:
        return self._key().revoked

    @property
    def pseudonym(self) -> str:
        return self._key().pseudonym

    def destroy(self) -> None:
        """Overwrite and delete the key, then whatever files remain."""
        for path in self._key_file.parent.glob("*"):
            ciphers.shred(path)
        for folder in (self._key_file.parent, self._folder):
            file_storage.remove_folder(folder)

    def has_key(self) -> bool:
        return self._key_file.exists()

    def exists(self) -> bool:
        return self._key_file.parent.exists() or any(file_storage.files_under(self._folder))

    def _key(self) -> _Key:
        try:
            return _Key.model_validate_json(self._key_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            raise CorruptionError(f"The key of {self._owner} is gone.") from None


def _write_new(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
