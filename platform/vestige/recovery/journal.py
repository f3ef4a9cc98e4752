"""The record of erasures that outlives the database. It lies in the key folder.

It holds what a closed case holds, which is no face, vector or name; the ledger; and the weights
that the last erasure released, since no backup from before can give those.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from filelock import FileLock

from unlearning.files import write_atomically
from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest
from vestige.certificates.models import Certificate
from vestige.errors import CorruptionError
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.ledger.models import Entry
from vestige.recovery import rows
from vestige.registry import services as registry
from vestige.registry.models import Membership, ModelVersion, RegisteredModel
from vestige.reviews.models import AuditReport, Review

FORMAT = 1


def record(case_id: UUID) -> None:
    """Write a case down as it stands. Call outside any transaction, and before each deletion."""
    with FileLock(settings.HOME.keys / ".journal.lock"), rows.snapshot():
        case, head = ErasureRequest.objects.get(id=case_id), Entry.objects.latest("sequence")
        if case.model:
            _record_model(case.model, head)
        if certificate := Certificate.objects.filter(case=case).first():
            write_atomically(certificate_path(case.id), certificate.read())
        # A password that starts with "!" is one that nobody can sign in with.
        _write("users", users=[user | {"password": "!"} for user in rows.of(User.objects.all())])
        recorded = last_entry()[0]
        if entries := rows.of(Entry.objects.filter(sequence__gt=recorded)):
            _write(f"ledger/{recorded + 1:012}", entries=entries)
        _write(
            f"cases/{case.id}",
            sequence=head.sequence,
            case=case.id,
            requests=rows.of(ErasureRequest.objects.filter(Q(id=case.id) | Q(joined_to=case))),
            person=rows.of(Person.objects.filter(id=case.person_id)),
            memberships=rows.of(Membership.objects.filter(person_id=case.person_id)),
            lookalikes=rows.of(case.lookalikes.all()),
            jobs=rows.of(Job.objects.filter(case=case)),
            reports=rows.of(AuditReport.objects.filter(case=case)),
            reviews=rows.of(Review.objects.filter(report__case=case)),
            certificates=rows.of(Certificate.objects.filter(case=case)),
        )
        _write("head", sequence=head.sequence, sha256=head.sha256)


def _record_model(model: RegisteredModel, head: Entry) -> None:
    live = model.live
    weights = weights_path(live)
    if live.parent_id and not weights.exists():
        write_atomically(weights, registry.read_weights(live))
    _write(
        f"models/{model.id}",
        sequence=head.sequence,
        model=rows.of(RegisteredModel.objects.filter(id=model.id))[0],
        versions=rows.of(model.versions.all()),
    )
    for path in set(weights.parent.glob("*")) - {weights}:
        path.unlink()


def last_entry() -> tuple[int, str]:
    """The number and hash of the last ledger entry that it holds."""
    head = next(read("head"), None)
    return (head["sequence"], head["sha256"]) if head else (0, "")


def is_ahead() -> bool:
    """Whether it knows of an erasure that the database does not."""
    sequence, sha256 = last_entry()
    return bool(sequence) and not Entry.objects.filter(sequence=sequence, sha256=sha256).exists()


def read(pattern: str) -> Iterator[dict[str, Any]]:
    for path in sorted(_folder().glob(f"{pattern}.json")):
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            raise CorruptionError(f"The journal's file {path} is damaged.") from None
        if content["format"] > FORMAT:
            raise CorruptionError("The journal was written by a later release of Vestige.")
        yield content


def weights_path(version: ModelVersion) -> Path:
    return _folder() / "weights" / str(version.model_id) / version.sha256


def certificate_path(case_id: UUID) -> Path:
    return _folder() / "certificates" / f"{case_id}.pdf"


def _write(name: str, **content: object) -> None:
    write_atomically(_folder() / f"{name}.json", rows.encoded({"format": FORMAT, **content}))


def _folder() -> Path:
    folder: Path = settings.HOME.keys / "journal"
    return folder
