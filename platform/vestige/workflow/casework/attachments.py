"""Add comments, files and photos to a request, and open its files."""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.http import Http404

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import locked, record
from vestige.cases.evidence import Attachment, Evidence, check_photos
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person


def takes_files(case: Case) -> bool:
    """Not once the person's scan has begun."""
    people = Person.objects.exclude(state=Person.State.DESTROYING)
    return case.is_open and (not case.person_id or people.filter(id=case.person_id).exists())


@transaction.atomic
def comment(*, actor: User, case_id: UUID, text: str) -> None:
    actor.require(Duty.COMMENT)
    record(locked(case_id), "comment.added", actor, note=text)


@transaction.atomic
def attach(*, actor: User, case_id: UUID, name: str, content: bytes) -> Attachment:
    actor.require(Duty.HANDLE_REQUESTS)
    case = _taking_files(case_id)
    added = Evidence(case.id).attach(name, content)
    record(case, "attachment.added", actor)
    return added


def open_attachment(*, actor: User, case: Case, attachment_id: UUID) -> tuple[Attachment, bytes]:
    actor.require(Duty.HANDLE_REQUESTS)
    for attachment in Evidence(case.id).attachments():
        if attachment.id == attachment_id:
            record(case, "attachment.opened", actor)
            return attachment, Evidence(case.id).read(attachment)
    raise Http404


def add_photos(*, actor: User | None, case_id: UUID, photos: Sequence[bytes]) -> None:
    """The actor is None for the person themselves."""
    if actor:
        actor.require(Duty.FILE_REQUESTS)
    if not photos:
        raise InputError("Choose at least one photo.")
    check_photos(photos)
    with transaction.atomic():
        case = _taking_files(case_id)
        case.check_may_speak_for(actor)
        Evidence(case.id).add_photos(photos)
        record(case, "photos.added", actor, photos=len(photos))


def _taking_files(case_id: UUID) -> Case:
    case = locked(case_id)
    if case.person_id:
        Person.objects.select_for_update().filter(id=case.person_id).first()
    if not takes_files(case):
        raise ConflictError("This request is too far along to take more files.")
    return case
