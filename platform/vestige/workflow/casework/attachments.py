"""Add comments, files and photos to a request, and open its files."""

from collections.abc import Sequence
from uuid import UUID

from django import forms
from django.core.files import File
from django.db import connection
from django.http import Http404

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.accounts.scopes import Scope
from vestige.cases.changes import record
from vestige.cases.evidence import Attachment, Evidence, check_photos
from vestige.cases.models import Case
from vestige.core.forms import Photos, Text
from vestige.core.page import Page
from vestige.gallery.models import Person
from vestige.workflow.step import (
    NOT_SHED,
    StepForm,
    step,
)


def takes_files(case: Case) -> bool:
    """Not once the person's scan has begun."""
    people = Person.objects.exclude(state=Person.State.DESTROYING)
    return case.is_open and (not case.person_id or people.filter(id=case.person_id).exists())


def _takes_files_now(case: Case) -> bool:
    """Under the person's lock if there is a transaction, so that no scan begins meanwhile."""
    if case.person_id and connection.in_atomic_block:
        Person.objects.select_for_update().filter(id=case.person_id).first()
    return takes_files(case)


_TAKES_FILES = (_takes_files_now, "This request is too far along to take more files.")


class CommentForm(StepForm):
    text = Text(label="Comment", rows=3)


@step(
    "comment",
    "add_comment",
    Page("Add a comment", button="Add the comment"),
    CommentForm,
    needs=[NOT_SHED],
    may_be_closed=True,
    duty=Duty.COMMENT,
    scope=Scope.COMMENTS,
)
def comment(case: Case, actor: User, text: str) -> None:
    record(case, "comment.added", actor, note=text)


class AttachmentForm(StepForm):
    file = forms.FileField(
        help_text="Up to 10 MB. It is encrypted, and destroyed with the person's data."
    )


@step(
    "attach",
    "attach_file",
    Page("Attach a file", button="Attach"),
    AttachmentForm,
    needs=[_TAKES_FILES],
    may_be_closed=True,
)
def attach(case: Case, actor: User, file: "File[bytes]") -> None:
    Evidence(case.id).attach(file.name or "", file.read())
    record(case, "attachment.added", actor)


class SentPhotosForm(StepForm):
    photos = Photos(help_text="Up to 10 MB at a time. Only the audit uses them.")


@step(
    "photos",
    "add_photos",
    Page("Add photos that the person sent", button="Add the photos"),
    SentPhotosForm,
    needs=[_TAKES_FILES],
    may_be_closed=True,
    duty=Duty.FILE_REQUESTS,
    scope=Scope.FILE_REQUESTS,
    prepare=lambda case, photos: check_photos(photos),
)
def add_photos(case: Case, actor: User | None, photos: Sequence[bytes]) -> None:
    if not photos:
        raise InputError("Choose at least one photo.")
    Evidence(case.id).add_photos(photos)
    record(case, "photos.added", actor, photos=len(photos))


def open_attachment(*, actor: User, case: Case, attachment_id: UUID) -> tuple[Attachment, bytes]:
    actor.require(Duty.HANDLE_REQUESTS)
    for attachment in Evidence(case.id).attachments():
        if attachment.id == attachment_id:
            record(case, "attachment.opened", actor)
            return attachment, Evidence(case.id).read(attachment)
    raise Http404
