"""Keys to what backups hold. They lie in the key folder, which no backup includes.

A backup's weights are encrypted under a key for each file, which goes when that file does.
"""

import os
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from uuid import UUID

from django.conf import settings
from filelock import FileLock

from unlearning.files import write_atomically
from vestige.core import ciphers
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.gallery.models import Person
from vestige.gallery.vault import Shelf, Vault
from vestige.registry.models import Decoder, ModelVersion, RegisteredModel


def files_in_use() -> dict[StoredPath, str]:
    """The weights that a backup holds, with their hashes. A candidate can be made again."""
    versions = ModelVersion.objects.select_related("model")
    kept = [
        v for v in versions if v.state == ModelVersion.State.LIVE or (v.is_held and v.path.exists())
    ]
    bases = RegisteredModel.objects.exclude(base_sha256="")
    return (
        {version.path: version.sha256 for version in kept}
        | {model.base_path: model.base_sha256 for model in bases}
        | {decoder.path: decoder.sha256 for decoder in Decoder.objects.filter(destroyed_at=None)}
    )


def key_of(sha256: str) -> bytes | None:
    try:
        return (_folder() / sha256).read_bytes()
    except FileNotFoundError:
        return None


def key_for(path: StoredPath, sha256: str) -> bytes | None:
    """None if the file has been destroyed meanwhile."""
    with _lock():
        if not path.exists():
            return None
        write_atomically(_folder() / sha256, os.urandom(ciphers.KEY_BYTES), replace=False)
        return key_of(sha256)


def destroy_retired() -> None:
    """Call once the files are gone, or a backup under way could make their keys again."""
    with _lock():
        wanted = set(files_in_use().values())
        for path in _folder().glob("*"):
            if path.name not in wanted:
                ciphers.shred(path)


def note_orphans() -> None:
    """After a restore: the keys of people whom only a later backup holds."""
    held = set(map(str, Person.objects.values_list("id", flat=True)))
    for folder in Shelf.PEOPLE.key_folder.glob("*"):
        if folder.name not in held:
            with suppress(CorruptionError, ValueError):
                write_atomically(_orphans(Vault(UUID(folder.name)).pseudonym) / folder.name, b"")


def destroy_orphans(pseudonym: str) -> None:
    if (folder := _orphans(pseudonym)).exists():
        for path in folder.glob("[!.]*"):
            Vault(UUID(path.name)).destroy()
        shutil.rmtree(folder)


def _folder() -> Path:
    folder: Path = settings.HOME.keys / "weights"
    return folder


def _orphans(pseudonym: str) -> Path:
    folder: Path = settings.HOME.keys / "orphans" / pseudonym
    return folder


def _lock() -> AbstractContextManager[object]:
    return FileLock(settings.HOME.keys / ".weights.lock")
