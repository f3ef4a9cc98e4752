"""A folder in which the owner's training leaves checkpoints and experiments."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.utils import timezone
from pydantic import BaseModel

from unlearning.face import images
from unlearning.files import MEGABYTE
from vestige.core.errors import StorageError
from vestige.organisation.models import Way
from vestige.provenance.record import Record
from vestige.training_sets.file_stores import FileStore
from vestige.training_sets.sets import storage_of
from vestige.training_sets.storage import OLD_VERSION, UNREADABLE, File, SetError, Storage

# In a run's place: it learnt from none of our people.
NOBODY = "nobody"
# TensorBoard's logs, and what macOS leaves behind.
_NO_WEIGHTS = ("events.out.tfevents", ".DS_Store", "._")
_HEAD_BYTES, _LONGEST_TEXT = 4096, 16 * MEGABYTE
_NOT_THERE = "Check that its volumes are mounted. If it was emptied on purpose, remove it."


class Details(BaseModel):
    """`files` has each name's stamp, and its hash unless it is text, a picture or a log.

    `runs` says, by hash, what staff have placed a file with: a version's hash, or `NOBODY`.
    """

    model_id: UUID
    region: str = ""
    access_key: str = ""
    files: dict[str, tuple[str, str]] = {}
    runs: dict[str, list[str]] = {}
    mounts: list[str] = []
    listed_at: datetime | None = None


class CheckpointFolder(FileStore[Details]):
    way, shape = Way.CHECKPOINTS, Details

    @property
    def weights(self) -> dict[str, str]:
        """By name, the hash of each file that may be weights."""
        return {name: sha256 for name, (_, sha256) in self.details.files.items() if sha256}

    def taken_for(self, sha256: str, record: Record) -> list[str]:
        """The weights whose membership a file shares. Nothing unsays a placing, or the record."""
        placed = self.details.runs.get(sha256, [sha256])
        return [each for each in placed if each != NOBODY] + [sha256] * record.knows(sha256)

    def known_weights(self, record: Record) -> set[str]:
        taken = {each for file in self.weights.values() for each in self.taken_for(file, record)}
        return set(filter(record.knows, taken))

    def holding(self, record: Record, may_hold: Callable[[str], bool]) -> dict[str, str]:
        """Those of its `weights`. Whatever the record does not know may hold anybody."""
        files = self.weights.items()
        return {n: h for n, h in files if any(map(may_hold, self.taken_for(h, record)))}

    def take_census(self, pulse: Callable[[], None] = lambda: None) -> None:
        """It lists all of the folder, and reads what has changed."""
        began, before = timezone.now(), self.details.files
        try:
            storage, files = storage_of(self.system, self.system.address), {}
            for file in storage.files():
                pulse()
                name = file.name.encode(errors="backslashreplace").decode()
                stamp, sha256 = before.get(name, ("", ""))
                files[name] = (
                    file.stamp,
                    sha256 if stamp == file.stamp else _hash(storage, file, pulse),
                )
        except OSError as error:
            raise SetError(f"{self} cannot be listed: {error.strerror}. {_NOT_THERE}") from None
        except StorageError as error:
            raise SetError(f"{self} cannot be listed. {error}") from None
        if not files or set(self.details.mounts).difference(storage.mounts):
            raise SetError(f"{self} is empty, or has lost a volume. {_NOT_THERE}")
        self.note(files=files, mounts=storage.mounts, listed_at=began)


def _hash(storage: Storage, file: File, pulse: Callable[[], None]) -> str:
    """Whatever cannot be read is known by its name and stamp, and may be anything."""
    if file.stamp == UNREADABLE or OLD_VERSION in file.name:
        return hashlib.sha256(f"{file.name} {file.stamp}".encode(errors="replace")).hexdigest()
    last = file.name.rpartition("/")[2]
    with storage.open(file.name) as opened:
        head = opened.read(_HEAD_BYTES)
        if last.startswith(_NO_WEIGHTS) or images.is_photo(head):
            return ""
        digest, is_text = hashlib.sha256(head), file.size < _LONGEST_TEXT and b"\0" not in head
        while piece := opened.read(8 * MEGABYTE):
            pulse()
            digest.update(piece)
            is_text = is_text and b"\0" not in piece
    return "" if is_text else digest.hexdigest()
