"""Large files come in pieces, each encrypted at once, so that none lies on a disk in the clear."""

import hashlib
import io
from collections.abc import Collection, Mapping, Set
from datetime import timedelta
from math import ceil
from typing import TYPE_CHECKING
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import TypeAdapter

from unlearning.files import MEGABYTE
from vestige.accounts.models import Duty, User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, CorruptionError, InputError
from vestige.core.seekable import Seekable
from vestige.gallery.vault import Shelf, Vault
from vestige.intake.models import Upload
from vestige.intake.outcome import Remarks
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PIECE_BYTES = 4 * MEGABYTE
MAX_BYTES = 20_000 * MEGABYTE
_ABANDONED_AFTER = timedelta(hours=1)
_UNCOMMITTED_FOR = timedelta(minutes=1)
_REMARKS_KEPT = timedelta(days=7)
_REMARKS = TypeAdapter(Remarks)
_NAME, _LONGEST_NAME = "name", 200
_GONE = "The upload is incomplete or has expired. Choose the file again."


def begin(user: User, size: int, *, pseudonym: str = "", name: str = "") -> Upload:
    """With a `pseudonym`, it holds that person alone, and so holds up nobody else's erasure."""
    user.require(Duty.ENROL if pseudonym else Duty.MANAGE_MODELS)
    if not 0 < size <= MAX_BYTES:
        raise InputError(f"A file is not empty, and at most {MAX_BYTES // MEGABYTE:,} MB.")
    upload = Upload.objects.create(user=user, size=size)
    _vault(upload.id).create_key(pseudonym)
    if shown := "".join(filter(str.isprintable, name))[-_LONGEST_NAME:]:
        _vault(upload.id).write(_NAME, shown.encode())
    return upload


def name_of(upload: Upload) -> str:
    """It may be a person's, so it lies encrypted beside the pieces."""
    return (_vault(upload.id).find(_NAME) or str(upload).encode()).decode()


def add_piece(upload: Upload, number: int, content: bytes) -> None:
    if not content or len(content) != min(PIECE_BYTES, upload.size - number * PIECE_BYTES):
        raise InputError("A piece of the upload has the wrong size. Choose the file again.")
    _vault(upload.id).write(str(number), content)
    upload.save(update_fields=["touched_at"])


def whole(user: User, content: bytes, *, pseudonym: str = "", name: str = "") -> Upload:
    upload = begin(user, len(content), pseudonym=pseudonym, name=name)
    for number, start in enumerate(range(0, len(content), PIECE_BYTES)):
        add_piece(upload, number, content[start : start + PIECE_BYTES])
    return upload


def is_complete(upload: Upload) -> bool:
    pieces = set(_vault(upload.id).names()) - {_NAME}
    return pieces == set(map(str, range(ceil(upload.size / PIECE_BYTES))))


class _Pieces(Seekable):
    def __init__(self, upload: Upload) -> None:
        super().__init__(upload.size)
        self._vault, self._number, self._piece = _vault(upload.id), -1, b""

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self.size:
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


def size_of(upload_id: str) -> int:
    return Upload.objects.filter(id=upload_id).values_list("size", flat=True).first() or 0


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
    actor.require(Duty.ENROL if kind == Job.Kind.ENROL else Duty.MANAGE_MODELS)
    job = enqueue(kind, model=model, settings=settings, actor=actor)
    if Upload.objects.filter(id__in=upload_ids, job=None).update(job=job) < len(set(upload_ids)):
        raise InputError(_GONE)
    ledger.append(Action.JOB_REQUESTED, actor=actor, kind=kind.value, job=str(job.id))
    return job


def keep_remarks(job: Job, remarks: Remarks) -> None:
    keep_beside(job, "remarks", _REMARKS.dump_json(remarks))


def remarks_of(job: Job) -> Remarks | None:
    found = kept_beside(job, "remarks")
    return _REMARKS.validate_json(found) if found else None


def keep_beside(job: Job, name: str, content: bytes, made_from: Collection[str] = ()) -> None:
    """It names people, so the next erasure destroys it.

    The unused uploads that it was `made_from` get another hour. If one has gone, an erasure may
    have been certified meanwhile, so nothing is kept.
    """
    _vault(job.id).create_key()
    _vault(job.id).write(name, content)
    sources = Upload.objects.filter(id__in=made_from)
    if sources.update(touched_at=timezone.now()) < len(set(made_from)):
        _vault(job.id).destroy()
        raise InputError(_GONE)


def kept_beside(job: Job, name: str) -> bytes | None:
    return _vault(job.id).find(name)


def held(pseudonyms: Set[str]) -> list[str]:
    """Those of the person, and those of which nobody can say who is in them."""
    owners = (owner for owner in Shelf.UPLOADS.owners() if _whose(owner) in {"", *pseudonyms})
    return [f"upload {owner.hex[:8]}" for owner in owners]


def _whose(owner: UUID) -> str | None:
    """None if its key has just gone."""
    try:
        return _vault(owner).pseudonym
    except CorruptionError:
        return "" if _vault(owner).names() else None


def destroy(upload_ids: Collection[str | UUID]) -> None:
    owners = [UUID(str(upload_id)) for upload_id in upload_ids]
    whose = set(map(_whose, owners)) - {None}
    for owner in owners:
        _vault(owner).destroy()
    if Upload.objects.filter(id__in=owners).delete()[0] and "" in whose:
        Case.objects.rescan_soon()
    else:
        for case in Case.objects.open().filter(pseudonym__in=whose - {""}):
            Case.objects.rescan_soon(case.joined_to_id or case.id)


def unused() -> QuerySet[Upload]:
    """Those that no job has taken, such as a refused form's. Each holds up every certificate."""
    return Upload.objects.filter(job=None).select_related("user").order_by("touched_at")


@transaction.atomic
def discard(*, actor: User, upload_id: UUID) -> None:
    upload = Upload.objects.select_for_update().filter(id=upload_id, job=None).first()
    if upload is None:
        raise ConflictError("That upload has already been used or discarded.")
    if upload.user_id != actor.pk:
        actor.require(Duty.TRACK_COPIES)
    ledger.append(Action.UPLOAD_DISCARDED, actor=actor, upload=str(upload_id))
    destroy([upload_id])


def destroy_spent(*, remarks_too: bool = False) -> None:
    now = timezone.now()
    wanted = Q(job__state__in=Job.ACTIVE) | Q(job=None, touched_at__gt=now - _ABANDONED_AFTER)
    spent = set(Upload.objects.exclude(wanted).values_list("id", flat=True))
    jobs = Job.objects.filter(id__in=Shelf.UPLOADS.owners()).values_list("id", "created_at")
    remarks = {job for job, at in jobs if remarks_too or at < now - _REMARKS_KEPT}
    # A young key may belong to a row that is not yet committed.
    settled = (now - _UNCOMMITTED_FOR).timestamp()
    destroy(spent | remarks | {o for o in strays() if Shelf.UPLOADS.made_at(o) < settled})


def strays() -> set[UUID]:
    """Keys without an upload or a job, such as those whose rows a restore lost."""
    owners = Shelf.UPLOADS.owners()
    owners -= set(Upload.objects.values_list("id", flat=True))
    return owners - set(Job.objects.filter(id__in=owners).values_list("id", flat=True))


def _vault(owner: UUID) -> Vault:
    return Vault(owner, Shelf.UPLOADS)


def sha256_of(upload_id: str) -> str:
    with opened(upload_id) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
