"""Bring a database from the past up to the journal, so that nobody erased since comes back."""

from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.db import transaction
from django.utils import timezone

from unlearning.files import write_atomically
from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest, Lookalike
from vestige.cases.services import State, advance
from vestige.certificates.models import Certificate
from vestige.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.recovery import backup_keys, journal, rows
from vestige.registry import decoders
from vestige.registry import services as registry
from vestige.registry.models import Decoder, Membership, ModelVersion, RegisteredModel
from vestige.reviews.models import AuditReport, Review

_STOPPED = "A restore stopped this step."
_ACTIVE = (Job.State.QUEUED, Job.State.RUNNING)
_UNDER_WAY = (State.SEALING, State.ERASING, State.IN_REVIEW, State.FINALISING, State.LOOKALIKE)


@transaction.atomic
def replay_rows() -> int:
    """Returns how many requests the database did not know as they stand."""
    head = Entry.objects.last()
    known = head.sequence if head else 0
    for user in (user for file in journal.read("users") for user in file["users"]):
        if not User.objects.filter(id=user["id"]).exists():
            rows.put(User, user)
    _extend_ledger(head)
    ModelVersion.objects.filter(state=ModelVersion.State.CANDIDATE).update(
        state=ModelVersion.State.REJECTED
    )
    for file in journal.read("models/*"):
        if file["sequence"] >= known:
            _put_model(file)
    Job.objects.filter(state__in=_ACTIVE).update(state=Job.State.FAILED, error=_STOPPED)
    later = [file for file in journal.read("cases/*") if file["sequence"] > known]
    for file in sorted(later, key=lambda file: file["sequence"]):
        _put_case(file)
    if later:
        # Any of them may have learnt from somebody who is gone, and each can be trained again.
        Decoder.objects.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    rows.renumber(rows.our_models(apps))
    return len(later)


def _extend_ledger(head: Entry | None) -> None:
    for file in journal.read("ledger/*"):
        for entry in file["entries"]:
            if entry["sequence"] == (head.sequence + 1 if head else 1):
                if head and entry["previous"] != head.sha256:
                    break
                head = Entry(**entry)
                head.save(force_insert=True)
    if journal.is_ahead():
        raise ConflictError(
            "This copy is from a course of events that an earlier restore left behind. "
            "Use a backup from after that restore, or the one that it used."
        )
    ledger.check_chain()


def _put_model(file: Mapping[str, Any]) -> None:
    rows.put(RegisteredModel, file["model"])
    for version in sorted(file["versions"], key=lambda version: version["number"]):
        is_candidate = version["state"] == ModelVersion.State.CANDIDATE
        rows.put(
            ModelVersion, version | ({"state": ModelVersion.State.REJECTED} if is_candidate else {})
        )


def _put_case(file: Mapping[str, Any]) -> None:
    for request in file["requests"]:
        rows.put(ErasureRequest, request)
    case = ErasureRequest.objects.get(id=file["case"])
    Person.objects.filter(id__in=case.joined.values("person_id")).update(state=Person.State.SEALED)
    if not file["person"]:
        Person.objects.filter(id=case.person_id).delete()
    for person in file["person"]:
        rows.put(Person, person)
    Membership.objects.filter(person_id=case.person_id).delete()
    for membership in file["memberships"]:
        if ModelVersion.objects.filter(id=membership["version_id"]).exists():
            rows.put(Membership, membership | {"id": None})
    case.lookalikes.all().delete()
    for lookalike in file["lookalikes"]:
        rows.put(Lookalike, lookalike | {"id": None})
    for job in file["jobs"]:
        stopped = {"state": Job.State.FAILED, "error": _STOPPED} if job["state"] in _ACTIVE else {}
        rows.put(Job, job | stopped)
    for model, name in (
        (AuditReport, "reports"),
        (Review, "reviews"),
        (Certificate, "certificates"),
    ):
        for row in file[name]:
            rows.put(model, row)


def settle_files() -> list[str]:
    """Make rows and files agree with the keys that are left. Returns what could not be restored."""
    _settle_people()
    for certificate in Certificate.objects.all():
        if (
            not certificate.path.exists()
            and (copy := journal.certificate_path(certificate.pk)).exists()
        ):
            write_atomically(certificate.path, copy.read_bytes())
    for decoder in Decoder.objects.filter(destroyed_at=None):
        if not decoder.path.exists():
            Decoder.objects.filter(id=decoder.id).update(destroyed_at=timezone.now())
    return [loss for model in RegisteredModel.objects.all() for loss in _settle_model(model)]


def _settle_people() -> None:
    for request in ErasureRequest.objects.exclude(closed_at=None):
        Vault(request.person_id).destroy()
    for person in Person.objects.all():
        vault = Vault(person.id)
        if vault.has_key():
            if revoked := vault.revoked:
                vault.delete_files(keeping=set(vault.names()) - revoked)
                for photo in person.photos.all():
                    if photo.vault_name in revoked:
                        photo.delete()
        elif ErasureRequest.objects.filter(person_id=person.id).exclude(state=State.RECEIVED):
            vault.destroy()
            person.delete()
        elif person.state != Person.State.ENROLLING:
            raise ConflictError(
                f"The key of person {person.id} is missing, though nobody erased them. "
                "The key folder is incomplete, or older than this copy."
            )
    backup_keys.note_orphans()


def _settle_model(model: RegisteredModel) -> list[str]:
    live, losses = model.live, []
    if not live.path.exists() and (copy := journal.weights_path(live)).exists():
        write_atomically(live.path, copy.read_bytes())
    if live.path.exists():
        registry.read_weights(live)
        registry.destroy_retired_weights(model)
    else:
        losses.append(
            f"No backup held {live}. Copy the file with SHA-256 {live.sha256} to {live.path}"
        )
    if model.base_sha256 and not model.base_path.exists():
        losses.append(f"No backup held the base of {model}. Copy it to {model.base_path}")
    decoders.delete_retired_files(model)
    return losses


@transaction.atomic
def resume_cases() -> None:
    """No candidate survives a restore, so whatever was not yet released starts over."""
    for case in ErasureRequest.objects.filter(state__in=[*_UNDER_WAY, State.REJECTED]):
        if case.jobs.filter(state__in=_ACTIVE).exists():
            continue
        is_sealed = Person.objects.filter(id=case.person_id, state=Person.State.SEALED).exists()
        advance(case, State.SEALING if is_sealed else State.FINALISING)
        ledger.append("request.resumed", case_id=case.id)
