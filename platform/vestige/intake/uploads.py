"""Large files come in pieces, each encrypted at once, so that none lies on a disk in the clear."""

import io
from collections.abc import Collection, Mapping
from datetime import timedelta
from math import ceil
from typing import TYPE_CHECKING
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic import TypeAdapter

from unlearning.errors import InputError
from unlearning.files import MEGABYTE
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.states import rescan_soon
from vestige.gallery.vault import Shelf, Vault
from vestige.intake.models import Upload
from vestige.intake.outcome import Remarks
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.registry.models import RegisteredModel

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PIECE_BYTES = 4 * MEGABYTE
MAX_BYTES = 20_000 * MEGABYTE
_ABANDONED_AFTER = timedelta(hours=1)
_REMARKS_KEPT = timedelta(days=7)
_REMARKS = TypeAdapter(Remarks)
_GONE = "The upload is incomplete or has expired. Choose the file again."


def begin(user: User, size: int) -> Upload:
    user.require(Duty.MANAGE_MODELS)
    if not 0 < size <= MAX_BYTES:
        raise InputError(f"A file is not empty, and at most {MAX_BYTES // MEGABYTE:,} MB.")
    upload = Upload.objects.create(user=user, size=size)
    _vault(upload.id).create_key()
    return upload


def add_piece(upload: Upload, number: int, content: bytes) -> None:
    if not content or len(content) != min(PIECE_BYTES, upload.size - number * PIECE_BYTES):
        raise InputError("A piece of the upload has the wrong size. Choose the file again.")
    _vault(upload.id).write(str(number), content)
    upload.save(update_fields=["touched_at"])


def whole(user: User, content: bytes) -> Upload:
    upload = begin(user, len(content))
    for number, start in enumerate(range(0, len(content), PIECE_BYTES)):
        add_piece(upload, number, content[start : start + PIECE_BYTES])
    return upload


def is_complete(upload: Upload) -> bool:
    return set(_vault(upload.id).names()) == set(map(str, range(ceil(upload.size / PIECE_BYTES))))


class _Pieces(io.RawIOBase):
    def __init__(self, upload: Upload) -> None:
        self._vault, self._size, self._position = _vault(upload.id), upload.size, 0
        self._number, self._piece = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("A position before the file's start.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self._size:
            return 0
        number, start = divmod(self._position, PIECE_BYTES)
        if number != self._number:
            self._number, self._piece = number, self._vault.read(str(number))
        view = memoryview(buffer)
        part = self._piece[start : start + len(view)]
        view[: len(part)] = part
        self._position += len(part)
        return len(part)


def opened(upload_id: str, *, limit: int = MAX_BYTES) -> io.BufferedReader:
    upload = Upload.objects.filter(id=upload_id).first()
    if upload is None or not is_complete(upload):
        raise InputError(_GONE)
    if upload.size > limit:
        raise InputError(f"The file is larger than {limit // MEGABYTE} MB, the limit.")
    return io.BufferedReader(_Pieces(upload))


def read(upload_id: str, *, limit: int) -> bytes:
    with opened(upload_id, limit=limit) as file:
        return file.read()


@transaction.atomic
def hand_over(
    actor: User,
    kind: Job.Kind,
    model: RegisteredModel | None,
    settings: Mapping[str, object],
    upload_ids: Collection[str],
) -> Job:
    actor.require(Duty.MANAGE_MODELS)
    job = enqueue(kind, model=model, settings=settings)
    if Upload.objects.filter(id__in=upload_ids, job=None).update(job=job) < len(set(upload_ids)):
        raise InputError(_GONE)
    ledger.append("job.requested", actor=actor, kind=kind.value, job=str(job.id))
    return job


def keep_remarks(job: Job, remarks: Remarks) -> None:
    """They name people, so the next erasure destroys them."""
    _vault(job.id).create_key()
    _vault(job.id).write("remarks", _REMARKS.dump_json(remarks))


def remarks_of(job: Job) -> Remarks | None:
    found = _vault(job.id).find("remarks")
    return _REMARKS.validate_json(found) if found else None


def held() -> list[str]:
    """Nobody can say who is in them, so any may hold the person."""
    return [f"upload {owner.hex[:8]}" for owner in Shelf.UPLOADS.owners()]


def destroy(upload_ids: Collection[str | UUID]) -> None:
    for upload_id in upload_ids:
        _vault(UUID(str(upload_id))).destroy()
    if Upload.objects.filter(id__in=upload_ids).delete()[0]:
        rescan_soon()


def destroy_spent(*, remarks_too: bool = False) -> None:
    owners, now = Shelf.UPLOADS.owners(), timezone.now()
    wanted = Q(job__state__in=Job.ACTIVE) | Q(job=None, touched_at__gt=now - _ABANDONED_AFTER)
    spent = set(Upload.objects.exclude(wanted).values_list("id", flat=True))
    owners -= set(Upload.objects.filter(wanted).values_list("id", flat=True))
    if not remarks_too:
        recent = Job.objects.filter(id__in=owners, created_at__gt=now - _REMARKS_KEPT)
        owners -= set(recent.values_list("id", flat=True))
    destroy(owners | spent)


def _vault(owner: UUID) -> Vault:
    return Vault(owner, Shelf.UPLOADS)
