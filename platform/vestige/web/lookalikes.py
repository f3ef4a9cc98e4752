"""The page on which the data protection officer compares the person with their look-alikes."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from vestige.accounts.models import Duty
from vestige.cases.discovery import Candidate, discover
from vestige.cases.models import Case, Lookalike, State
from vestige.core.forms import Choice, Form, Page
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Photo
from vestige.gallery.thumbnails import picture
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import lookalikes

_UNFLAGGED_SHOWN = 12


def compare(request: HttpRequest, case_id: UUID) -> HttpResponse:
    """One record at a time: the one asked for, or the next that is undecided.

    Only a POST shows faces, and each that does goes on the ledger.
    """
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    case = get_object_or_404(Case, id=case_id)
    if not lookalikes.can_decide(case):
        return redirect(case)
    found = discover(case)
    asked = request.POST.get("person_id") or request.GET.get("record")
    shown = [c for c in found.candidates if str(c.person.id) == asked] if asked else found.undecided
    if not shown:
        return redirect("case-approve" if case.state == State.RECEIVED else "case-retry", case.id)
    candidate = shown[0]
    form = LookalikeForm(
        request.POST if "decide" in request.POST else None,
        initial={"person_id": candidate.person.id},
        photos=list(candidate.person.photos.values_list("id", flat=True)),
    )

    def faces() -> dict[str, object]:
        case.log("faces.viewed", actor, shown="a look-alike")
        own = Photo.objects.filter(person_id=case.record_id)[:_UNFLAGGED_SHOWN]
        theirs = _their_photos(candidate, request.POST.getlist("photos"))
        return {"own": list(map(picture, own)), "theirs": theirs}

    page = Page(
        "Is this the same person?",
        button="Save and continue",
        back=case.get_absolute_url(),
        then=request.path,
        template="cases/lookalikes.html",
    )
    return form_page(
        request,
        page,
        form,
        partial(lookalikes.decide, actor=actor, case_id=case.id),
        case=case,
        subject=identifier_of(case.record_id),
        left=len(found.undecided),
        identifier=identifier_of(candidate.person.id),
        has_like_identifier=candidate.has_like_identifier,
        held=candidate.person.photos.count(),
        # Called by the template, so that a decision that leaves the page logs no viewing.
        faces=faces if request.method == "POST" else None,
    )


def _their_photos(candidate: Candidate, ticked: Collection[str]) -> list[dict[str, Any]]:
    photos = sorted(
        candidate.person.photos.all(), key=lambda p: (p.id not in candidate.photos, p.id)
    )
    return [
        {
            "id": photo.id,
            "picture": picture(photo),
            "is_copy": photo.id in candidate.same_photo,
            "is_alike": photo.id in candidate.same_face,
            "is_ticked": str(photo.id) in ticked,
        }
        for photo in photos[: len(candidate.photos) + _UNFLAGGED_SHOWN]
    ]


class LookalikeForm(Form):
    person_id = forms.UUIDField(widget=forms.HiddenInput)
    verdict = Choice(label="Whose record is it?", choices=Lookalike.Verdict)

    def __init__(self, data: Any, *, photos: Sequence[UUID], **options: Any) -> None:
        super().__init__(data, **options)
        self.fields["photos"] = forms.TypedMultipleChoiceField(
            choices=[(photo, "") for photo in photos], coerce=UUID, required=False
        )
