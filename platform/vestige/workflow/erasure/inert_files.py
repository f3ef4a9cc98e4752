"""Tell the files that cannot hold anybody in the clear, by their content. A name proves nothing."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from django.conf import settings

from unlearning.files import MEGABYTE
from vectorstore.file_search import may_be_locked
from vestige.certificates.models import Certificate
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.gallery.vault import Shelf, Vault
from vestige.recovery import journal, journal_files

# Each is read into memory. A larger one is searched every time.
_LARGEST = 64 * MEGABYTE


class InertFiles:
    def __init__(self) -> None:
        self._shelves = {str(shelf.folder): shelf for shelf in Shelf}
        self._keys = f"{settings.HOME.keys}/"

    def include(self, path: StoredPath) -> bool:
        with suppress(FileNotFoundError, ValueError, RecursionError, CorruptionError):
            if isinstance(path, Path) and (may_be_locked(path) or path.stat().st_size > _LARGEST):
                return False
            kinds = (self._is_encrypted, self._is_shard_copy, _is_certificate, self._is_record)
            return any(is_inert(path) for is_inert in kinds)
        return False

    def _is_encrypted(self, path: StoredPath) -> bool:
        """It opens under its owner's key, which it would not if a byte had been changed."""
        folder, _, owner = str(path).removesuffix(f"/{path.name}").rpartition("/")
        if (shelf := self._shelves.get(folder)) is None or str(UUID(owner)) != owner:
            return False
        return Vault(UUID(owner), shelf).find(path.name) is not None

    def _is_shard_copy(self, path: StoredPath) -> bool:
        """The journal's, which has the bytes of a file in the vault."""
        owner, is_copy, name = path.name.partition(journal.SHARD_OF)
        if not (is_copy and str(path).startswith(self._keys)):
            return False
        original = Shelf.SHARDS.folder / str(UUID(owner)) / name
        return self._is_encrypted(original) and path.read_bytes() == original.read_bytes()

    def _is_record(self, path: StoredPath) -> bool:
        """Keys and the journal are JSON, which cannot take the bytes of a photo or a vector."""
        if not (isinstance(path, Path) and str(path).startswith(self._keys)):
            return False
        if path.suffix == journal_files.PACK:
            return all(map(_is_object, journal_files.documents_in(path).values()))
        return path.name.endswith(("key", ".json")) and _is_object(path.read_bytes())


def _is_object(encoded: bytes) -> bool:
    return isinstance(json.loads(encoded.decode("ascii")), dict)


def _is_certificate(path: StoredPath) -> bool:
    if not path.name.endswith(".pdf"):
        return False
    issued = Certificate.objects.filter(case=UUID(path.name.partition(".")[0]))
    return any(
        hashlib.sha256(path.read_bytes()).hexdigest() in (first, last, *replaced)
        for first, last, replaced in issued.values_list(
            "sha256", "countersigned_sha256", "replaced_sha256s"
        )
    )
