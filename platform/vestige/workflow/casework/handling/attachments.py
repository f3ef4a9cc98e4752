"""Add comments, files and photos to a request, and open its files."""

from collections.abc import Sequence
from uuid import UUID

from django import forms
from django.core.files import File
from django.db import connection
from django.http import Http404, HttpResponseBase

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.evidence import check_photos
from vestige.cases.models import Case
from vestige.core.downloads import download
from vestige.core.errors import InputError
from vestige.core.forms import Photos, Text
from vestige.gallery.models import Person
from vestige.ledger.actions import Action
from vestige.workflow.step import NOT_PURGED, StepForm, step


def takes_files(case: Case) -> bool:
    """Not once the person's scan has begun."""
    people = Person.objects.exclude(state=Person.State.DESTROYING)
    return case.is_open and (not case.person_id or people.filter(id=case.person_id).exists())


def takes_files_now(case: Case) -> bool:
    """Under the person's lock if there is a transaction, so that no scan begins meanwhile."""
    if case.person_id and connection.in_atomic_block:
        Person.objects.select_for_update().filter(id=case.person_id).first()
    return takes_files(case)


_TAKES_FILES = (takes_files_now, "This request is too far along to take more files.")


class CommentForm(StepForm):
    text = Text(label="Comment", rows=3)


@step(
    "comment",
    operation="add_comment",
    title="Add a comment",
    button="Add the comment",
    form=CommentForm,
    needs=[NOT_PURGED],
    may_be_closed=True,
    duty=Duty.COMMENT,
    scope=Scope.COMMENTS,
)
def comment(case: Case, actor: User, text: str) -> None:
    case.log(Action.COMMENT_ADDED, actor, note=text)


class AttachmentForm(StepForm):
    file = forms.FileField(
        help_text="Up to 10 MB. It is encrypted, and destroyed with the person's data."
    )


@step(
    "attach",
    operation="attach_file",
    title="Attach a file",
    button="Attach",
    form=AttachmentForm,
    needs=[_TAKES_FILES],
    may_be_closed=True,
)
def attach(case: Case, actor: User, file: "File[bytes]") -> None:
    case.evidence.attach(file.name or "", file.read())
    case.log(Action.ATTACHMENT_ADDED, actor)


class SentPhotosForm(StepForm):
    photos = Photos(help_text="Up to 10 MB at a time. They serve to find them, and the audit.")


@step(
    "photos",
    title="Add photos that the person sent",
    button="Add the photos",
    form=SentPhotosForm,
    needs=[_TAKES_FILES],
    may_be_closed=True,
    duty=Duty.FILE_REQUESTS,
    scope=Scope.FILE_REQUESTS,
    prepare=lambda case, photos: check_photos(photos),
)
def add_photos(case: Case, actor: User | None, photos: Sequence[bytes]) -> None:
    if not photos:
        raise InputError("Choose at least one photo.")
    case.evidence.add_photos(photos)
    case.log(Action.PHOTOS_ADDED, actor, photos=len(photos))


def opened(actor: User, case: Case, attachment_id: UUID) -> HttpResponseBase:
    actor.require(Duty.HANDLE_REQUESTS)
    for attachment in case.evidence.attachments():
        if attachment.id == attachment_id:
            case.log(Action.ATTACHMENT_OPENED, actor)
            return download(
                [case.evidence.read(attachment)], attachment.name, "application/octet-stream"
            )
    raise Http404
