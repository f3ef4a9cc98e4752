"""The page on which the data protection officer compares the person with their look-alikes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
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
from vestige.ledger.actions import Action
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework.matching import comparisons, lookalikes, wrong_person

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
    shown = [c for c in found.candidates if str(c.id) == asked] if asked else found.undecided
    if not (shown or case.person_id):
        return redirect(case)
    if not shown:
        return redirect("case-approve" if case.state == State.RECEIVED else "case-retry", case.id)
    candidate = shown[0]
    form = LookalikeForm(
        request.POST if "decide" in request.POST else None,
        initial={"person_id": candidate.id},
        photos=candidate.all_photos,
    )

    def faces() -> dict[str, object]:
        case.log(Action.FACES_VIEWED, actor, shown="a look-alike")
        own = comparisons.of_the_person(case, _UNFLAGGED_SHOWN)
        theirs = _their_photos(candidate, request.POST.getlist("photos"))
        return {"own": own.values(), "theirs": theirs}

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
        subject=case.file.details().identifier or "the person",
        left=len(found.undecided),
        candidate=candidate,
        # Called by the template, so that a decision that leaves the page logs no viewing.
        faces=faces if request.method == "POST" else None,
    )


def same_face(request: HttpRequest, case_id: UUID) -> HttpResponse:
    """The photos that were sent, beside the record's. Only a POST shows them."""
    step = wrong_person.confirm_photos
    actor, case = signed_in(request, step.duty), get_object_or_404(Case, id=case_id)
    step.check(case)

    def faces() -> dict[str, object]:
        case.log(Action.FACES_VIEWED, actor, shown="the photos that were sent, and the record's")
        record = comparisons.of_the_record(case, _UNFLAGGED_SHOWN)
        return {"sent": comparisons.sent(case).values(), "record": record.values()}

    return form_page(
        request,
        replace(step, back=case.get_absolute_url()),
        step.form(request.POST if "decide" in request.POST else None, case=case),
        partial(step, actor=actor, case_id=case.id),
        case=case,
        requester=case.file.details(),
        doubt=wrong_person.photo_doubt(case),
        faces=faces if request.method == "POST" else None,
    )


def _their_photos(candidate: Candidate, ticked: Collection[str]) -> list[dict[str, Any]]:
    return [
        {
            "id": photo,
            "picture": picture,
            "is_copy": photo in candidate.same_photo,
            "is_alike": photo in candidate.same_face,
            "is_behind": photo in candidate.in_background,
            "is_ticked": str(photo) in ticked,
        }
        for photo, picture in comparisons.of_candidate(candidate, _UNFLAGGED_SHOWN).items()
    ]


class LookalikeForm(Form):
    person_id = forms.UUIDField(widget=forms.HiddenInput)
    verdict = Choice(label="Whose record is it?", choices=Lookalike.Verdict)

    def __init__(self, data: Any, *, photos: Sequence[UUID], **options: Any) -> None:
        super().__init__(data, **options)
        self.fields["photos"] = forms.TypedMultipleChoiceField(
            choices=[(photo, "") for photo in photos], coerce=UUID, required=False
        )
