"""What can be done to a case. Each operation is made from its step."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.core.files.base import ContentFile
from pydantic import Field

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Base64, Body, answers_of, decoded
from vestige.api.operations import Call, Routes
from vestige.api.resources.requests import CASE, case_for
from vestige.cases.evidence import MAX_PHOTOS
from vestige.cases.models import Case
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import identity
from vestige.workflow.casework.steps import STEPS
from vestige.workflow.step import Step

routes = Routes("Steps of a request")


class NewAttachment(Body):
    name: str
    content: Base64


class SentPhotos(Body):
    photos: list[Base64] = Field(min_length=1, max_length=MAX_PHOTOS)


def _take(step: Step, call: Call, case: Case, body: Body) -> None:
    step.check(case, call.user)
    blank = step.form(case=case)
    usual = {name: blank[name].initial for name in blank.fields}
    # A null clears a choice of row, and elsewhere means the default.
    given = {
        name: value
        for name, value in body.model_dump(mode="json", exclude_unset=True).items()
        if value is not None or isinstance(blank.fields.get(name), forms.ModelChoiceField)
    }
    step(actor=call.user, case_id=case.id, **answers_of(step.form(usual | given, case=case)))


def _verify(step: Step, call: Call, case: Case, body: Any) -> None:
    if body.restart_clock:
        call.require(Scope.HANDLE_REQUESTS)
    case.check_may_speak_for(call.user)
    # A refusal would tell a key that may not look people up that their record was found.
    if not (case.verified_at and case.is_open and not call.may(Scope.READ_PEOPLE)):
        given = {"identifier": case.file.details().identifier} | body.as_form_data()
        step(actor=call.user, case_id=case.id, **given)


def _add_photos(step: Step, call: Call, case: Case, body: SentPhotos) -> None:
    photos = [decoded(photo, f"Photo {n}") for n, photo in enumerate(body.photos, start=1)]
    step(actor=call.user, case_id=case.id, photos=photos)


def _attach(step: Step, call: Call, case: Case, body: NewAttachment) -> None:
    file = ContentFile(decoded(body.content, "The file"), body.name)
    step(actor=call.user, case_id=case.id, file=file)


def _add(step: Step, take: Callable[..., None], shape: type[Body]) -> None:
    def with_body(call: Call, request_id: UUID, body: shape) -> None:  # type: ignore[valid-type]
        take(step, call, case_for(call, request_id), body)

    def without_body(call: Call, request_id: UUID) -> None:
        with_body(call, request_id, shape())

    handler: Callable[..., None] = with_body if shape.model_fields else without_body
    handler.__doc__ = f"{step.title}\n\n{step.intro} {step.warning}"
    routes.post(f"{CASE}{step.name}/", step.scope, name=step.operation or step.act.__name__)(
        handler
    )


# Files come in base64, where a form has them beside its other fields.
_WITH_FILES: dict[str, tuple[Callable[..., None], type[Body]]] = {
    attachments.add_photos.name: (_add_photos, SentPhotos),
    attachments.attach.name: (_attach, NewAttachment),
}
for _step in STEPS:
    _way = _verify if _step is identity.verify else _take
    _add(_step, *_WITH_FILES.get(_step.name) or (_way, body_for(_step.form)))
