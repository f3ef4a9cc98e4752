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
from vestige.workflow.casework.arrival.filing import file_case

CODE_LASTS = timedelta(minutes=10)
MAX_TRIES = 3
_KEPT = timedelta(hours=1)
_MOST_CODES = {"email_key": 3, "visitor_key": 20}


def is_open() -> bool:
    return settings.SENDS_MAIL and Organisation.current().has_public_form


def submit(
    *, details: Details, regime: str, ground: str, photos: Sequence[bytes], visitor: str
) -> Submission:
    keys = {"email_key": search_key(details.email), "visitor_key": search_key(visitor)}
    _check_may_mail(**keys)
    if details.identifier:
        checked_identifier(details.identifier)
    check_photos(photos)
    submission = Submission.objects.create(id=unused_id(), regime=regime, ground=ground, **keys)
    CaseFile(submission.id).begin(details)
    Evidence(submission.id).add_photos(photos)
    try:
        _mail_code(submission, details.email)
    except ConflictError:
        _discard(submission)
        raise
    return submission


def address_of(submission_id: UUID) -> str:
    """Where its code went. Empty once it has become a request, or has been discarded."""
    is_waiting = Submission.objects.filter(id=submission_id).exists() and not _case(submission_id)
    return CaseFile(submission_id).details().email if is_waiting else ""


def resend(*, submission_id: UUID) -> None:
    """The new code replaces the last one, with its own ten minutes and three tries."""
    with transaction.atomic():
        submission = Submission.objects.select_for_update().filter(id=submission_id).first()
        if submission is None or not (address := address_of(submission_id)):
            raise ConflictError(_why_no_code(submission_id))
        _check_may_mail(email_key=submission.email_key, visitor_key=submission.visitor_key)
        submission.codes_sent += 1
        submission.save()
    _mail_code(submission, address)


def _check_may_mail(**keys: str) -> None:
    recent = Submission.objects.filter(created_at__gt=timezone.now() - _KEPT)
    for name, most in _MOST_CODES.items():
        if sum(recent.filter(**{name: keys[name]}).values_list("codes_sent", flat=True)) >= most:
            raise ConflictError("Too many codes were asked for. Try again in an hour.")


def _mail_code(submission: Submission, address: str) -> None:
    code = f"{secrets.randbelow(10**6):06}"
    Submission.objects.filter(id=submission.id).update(
        code_key=search_key(f"{submission.id} {code}"),
        created_at=timezone.now(),
        tries=0,
        tried_key="",
    )
    # None of the visitor's words, since anybody can have this sent to any address.
    body = (
        f"Your code is {code}. It works for ten minutes.\n\n"
        f"Enter it to send your erasure request to {Organisation.current().name}. "
        "If you asked for no code, ignore this mail.\n"
    )
    if not mail.try_to_send(address, "Your code for an erasure request", body):
        raise ConflictError("The code could not be mailed. Check the address, or try again later.")


def confirm(*, submission_id: UUID, code: str) -> Case:
    entered = search_key(f"{submission_id} {''.join(code.split())}")
    alive = Submission.objects.filter(
        id=submission_id, tries__lt=MAX_TRIES, created_at__gt=timezone.now() - CODE_LASTS
    )
    # Counted first, and outside the transaction, so that a wrong try is never rolled back.
    is_new = alive.exclude(tried_key=entered).update(tries=F("tries") + 1, tried_key=entered)
    if not (is_new or alive.filter(tried_key=entered).exists()):
        raise ConflictError(_why_no_code(submission_id))
    submission = Submission.objects.get(id=submission_id)
    if not hmac.compare_digest(entered, submission.code_key):
        raise InputError(f"That is not the code. Tries left: {MAX_TRIES - submission.tries}.")
    with transaction.atomic():
        Submission.objects.filter(id=submission_id).update(tries=MAX_TRIES)
        return _case(submission_id) or file_case(
            actor=None,
            regime=submission.regime,
            ground=submission.ground,
            details=CaseFile(submission_id).details(),
            channel=Channel.FORM,
            case_id=submission_id,
        )


def _case(submission_id: UUID) -> Case | None:
    return Case.objects.filter(id=submission_id, channel=Channel.FORM).first()


def _why_no_code(submission_id: UUID) -> str:
    if not Submission.objects.filter(id=submission_id).exists():
        return "This form has expired. If we have not mailed you a reference, start again."
    if _case(submission_id):
        return "We already have your request. The link to it is in the mail that we send you."
    return "This code has expired, or was tried too often. Ask for a new one below."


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
