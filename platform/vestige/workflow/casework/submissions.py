"""A request is filed once its sender has entered a mailed code. No record is looked up here."""

import hmac
import secrets
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from vestige.cases.case_file import CaseFile, Details
from vestige.cases.evidence import Evidence, check_photos
from vestige.cases.models import Case, Channel, unused_id
from vestige.core import mail
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import checked_identifier, search_key
from vestige.gallery.vault import Shelf
from vestige.organisation.models import Organisation
from vestige.portal.models import Submission
from vestige.workflow.casework.filing import file_case

CODE_LASTS = timedelta(minutes=10)
MAX_TRIES = 3
_KEPT = timedelta(hours=1)
_MOST_FOR_AN_ADDRESS, _MOST_FROM_A_VISITOR = 3, 20


def is_open() -> bool:
    return settings.SENDS_MAIL and Organisation.current().has_public_form


def submit(
    *, details: Details, regime: str, ground: str, photos: Sequence[bytes], visitor: str
) -> Submission:
    keys = {"email_key": search_key(details.email), "visitor_key": search_key(visitor)}
    recent = Submission.objects.filter(created_at__gt=timezone.now() - _KEPT)
    for (name, key), most in zip(
        keys.items(), (_MOST_FOR_AN_ADDRESS, _MOST_FROM_A_VISITOR), strict=True
    ):
        if recent.filter(**{name: key}).count() >= most:
            raise ConflictError("Too many codes were asked for. Try again in an hour.")
    if details.identifier:
        checked_identifier(details.identifier)
    check_photos(photos)
    code, case_id = f"{secrets.randbelow(10**6):06}", unused_id()
    submission = Submission.objects.create(
        id=case_id, code_key=search_key(f"{case_id} {code}"), regime=regime, ground=ground, **keys
    )
    CaseFile(case_id).begin(details)
    Evidence(case_id).add_photos(photos)
    # None of the visitor's words, since anybody can have this sent to any address.
    body = (
        f"Your code is {code}. It works for ten minutes.\n\n"
        f"Enter it to send your erasure request to {Organisation.current().name}. "
        "If you asked for no code, ignore this mail.\n"
    )
    if not mail.try_to_send(details.email, "Your code for an erasure request", body):
        _discard(submission)
        raise ConflictError("The code could not be mailed. Check the address, or try again later.")
    return submission


def confirm(*, submission_id: UUID, code: str) -> Case:
    alive = Submission.objects.filter(
        id=submission_id, tries__lt=MAX_TRIES, created_at__gt=timezone.now() - CODE_LASTS
    )
    # Counted first, and outside the transaction, so that a wrong try is never rolled back.
    if not alive.update(tries=F("tries") + 1):
        raise ConflictError("This code has expired, or was tried too often. Start again.")
    submission = Submission.objects.get(id=submission_id)
    entered = search_key(f"{submission_id} {''.join(code.split())}")
    if not hmac.compare_digest(entered, submission.code_key):
        raise InputError(f"That is not the code. Tries left: {MAX_TRIES - submission.tries}.")
    with transaction.atomic():
        Submission.objects.filter(id=submission_id).update(tries=MAX_TRIES)
        return Case.objects.filter(id=submission_id).first() or file_case(
            actor=None,
            regime=submission.regime,
            country=None if submission.regime == "gdpr" else "",
            ground=submission.ground,
            details=CaseFile(submission_id).details(),
            channel=Channel.FORM,
            case_id=submission_id,
        )


def discard_old() -> None:
    for submission in Submission.objects.filter(created_at__lt=timezone.now() - _KEPT):
        _discard(submission)


def _discard(submission: Submission) -> None:
    if not Case.objects.filter(id=submission.id).exists():
        Evidence(submission.id).destroy()
        CaseFile(submission.id).destroy()
    submission.delete()


def destroy_stray_evidence() -> None:
    for owner in _unowned(Shelf.EVIDENCE):
        Evidence(owner).destroy()


def destroy_stray_files() -> None:
    """A request's key is made just before its row, so a young one may yet get an owner."""
    destroy_stray_evidence()
    for owner in _unowned(Shelf.CASES):
        if Shelf.CASES.made_at(owner) < (timezone.now() - _KEPT).timestamp():
            CaseFile(owner).destroy()


def _unowned(shelf: Shelf) -> set[UUID]:
    """Keys whose request a restore lost, or a crash never filed."""
    owners = shelf.owners()
    owners -= set(Submission.objects.values_list("id", flat=True))
    return owners and owners - set(Case.objects.values_list("id", flat=True))
