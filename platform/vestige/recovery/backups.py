"""A backup: one ZIP of the database's rows, the vault, the weights and the certificates.

It holds no key and no vector in the clear, so an erasure reaches it without touching it.
"""

import hashlib
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel, ValidationError

from unlearning.progress import Progress
from vestige.core import ciphers, file_storage
from vestige.core.batches import batches
from vestige.core.errors import CorruptionError, InputError
from vestige.core.file_storage import StoredPath
from vestige.gallery.vault import CACHE
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.recovery import backup_keys, rows

_MANIFEST = "backup.json"
_COPIED = ("vault", "certificates")


class Manifest(BaseModel):
    """`weights` gives the hash of each encrypted file, by its path within the home."""

    format: Literal["vestige.backup"] = "vestige.backup"
    version: Literal[1] = 1
    made_at: AwareDatetime
    installation: str
    home: Path
    migrations: list[tuple[str, str]]
    weights: dict[str, str]


def back_up(path: Path, progress: Progress) -> None:
    """The installation may go on running. An existing file is never replaced."""
    if path.exists():
        raise InputError(f"{path} exists already. Give the backup a new name.")
    if any(path.resolve().is_relative_to(folder) for folder in settings.HOME.folders):
        raise InputError("A backup must lie outside the installation and its key folder.")
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
            partial = Path(file.name)
            try:
                with zipfile.ZipFile(file, "w") as archive:
                    _write(archive, progress)
                file.flush()
                os.fsync(file.fileno())
                partial.rename(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"The backup {path} cannot be written: {error.strerror}.") from None
    ledger.append(Action.BACKUP_MADE)


def _write(archive: zipfile.ZipFile, progress: Progress) -> None:
    root, made_at, weights = settings.HOME.stored, timezone.now(), {}
    with rows.snapshot():
        for model in rows.our_models(apps):
            _write_rows(archive, model)
        in_use = backup_keys.files_in_use()
    for path, sha256 in in_use.items():
        name = file_storage.name_within(root, path)
        try:
            if _write_weights(archive, name, path, sha256):
                weights[name] = sha256
        except FileNotFoundError:
            # What an erasure destroys meanwhile is left out. A restore replays that erasure.
            if path in backup_keys.files_in_use():
                raise CorruptionError(f"The file {path} is missing.") from None
    every = (path for name in _COPIED for path in file_storage.files_under(root / name))
    files = [path for path in every if not path.name.startswith((".", CACHE))]
    for done, path in enumerate(files, start=1):
        with suppress(FileNotFoundError):
            archive.writestr(file_storage.name_within(root, path), path.read_bytes())
        progress("Copying", done / len(files))
    manifest = Manifest(
        made_at=made_at,
        installation=settings.HOME.installation,
        home=settings.HOME.root,
        migrations=MigrationExecutor(connection).loader.graph.leaf_nodes(),
        weights=weights,
    )
    archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))


def _write_rows(archive: zipfile.ZipFile, model: type[Model]) -> None:
    table = zipfile.ZipInfo(_table(model._meta.label_lower))
    table.compress_type = zipfile.ZIP_DEFLATED
    with archive.open(table, "w", force_zip64=True) as lines:
        for batch in batches(model._base_manager.order_by("pk").values().iterator()):
            lines.write(b"".join(rows.encoded(row) + b"\n" for row in batch))


def _write_weights(archive: zipfile.ZipFile, name: str, path: StoredPath, sha256: str) -> bool:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise CorruptionError(f"The file {path} no longer has its recorded hash.")
        if (key := backup_keys.key_for(path, sha256)) is None:
            return False
        file.seek(0)
        with archive.open(name, "w", force_zip64=True) as packed:
            pieces = iter(lambda: file.read(ciphers.PIECE_BYTES), b"")
            packed.writelines(ciphers.encrypt_pieces(key, sha256, pieces))
    return True


@contextmanager
def opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Checks every file in it first."""
    damaged = InputError(f"{path} is damaged, or is no backup that this release can read.")
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"The backup {path} cannot be read: {error.strerror}.") from None
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise damaged from None
    with archive:
        try:
            manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
            is_sound = archive.testzip() is None and set(manifest.weights) <= set(
                archive.namelist()
            )
        except (KeyError, ValidationError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise damaged from None
        if not is_sound or any(_leaves_the_home(name) for name in archive.namelist()):
            raise damaged
        yield archive, manifest


def load_rows(archive: zipfile.ZipFile, manifest: Manifest) -> None:
    """Into an empty database, with its tables as they were then."""
    executor = MigrationExecutor(connection)
    if not set(manifest.migrations) <= set(executor.loader.graph.nodes):
        raise InputError("The backup was made by a later release of Vestige.")
    models = rows.our_models(executor.migrate(manifest.migrations).apps)
    with transaction.atomic():
        for model in models:
            with archive.open(_table(model._meta.label_lower)) as lines:
                rows.insert(model, map(json.loads, lines))
        rows.renumber(models)


def load_files(archive: zipfile.ZipFile, manifest: Manifest, progress: Progress) -> None:
    """Weights whose key has been destroyed are left out."""
    root: StoredPath = settings.HOME.stored
    for name, sha256 in manifest.weights.items():
        if key := backup_keys.key_of(sha256):
            with suppress(CorruptionError), archive.open(name) as packed:
                file_storage.write(
                    settings.HOME.opened(root / name), ciphers.decrypt_stream(key, sha256, packed)
                )
    names = [name for name in archive.namelist() if name.partition("/")[0] in _COPIED]
    for done, name in enumerate(names, start=1):
        file_storage.write(root / name, archive.read(name))
        progress("Copying", done / len(names))


def _table(label: str) -> str:
    return f"database/{label}.jsonl"


def _leaves_the_home(name: str) -> bool:
    return Path(name).is_absolute() or ".." in Path(name).parts or "\\" in name
