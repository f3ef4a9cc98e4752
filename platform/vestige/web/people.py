"""What is done for one person, beside the steps of an erasure."""

from dataclasses import replace
from functools import partial
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty
from vestige.cases.models import Case
from vestige.core.forms import Form, Line, Page
from vestige.gallery.identifiers import MAX_LENGTH
from vestige.gallery.sites import sites_of
from vestige.organisation.models import Organisation
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework.arrival.filing import person_to_erase
from vestige.workflow.casework.overview import access_copy
from vestige.workflow.casework.overview.lineage import lineage_of
from vestige.workflow.enrolment import leavers


class LeaverForm(Form):
    identifier = Line(label="Their identifier", max_length=MAX_LENGTH)


def remove_leaver(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.REMOVE_LEAVERS)
    page = Page(
        "Remove a leaver",
        intro="This is no erasure. No model changes, no other system is told, and they can be "
        "enrolled again.",
        button="Remove them",
        back=reverse("models"),
        warning="Their photos and templates here are destroyed for good.",
        done="They are removed.",
    )
    if (days := Organisation.current().days_after_leaving) is not None:
        intro = f"They are noted as having left today, and fall due for erasure in {days} days."
        page = replace(page, intro=intro, warning="", button="Note it", done="It is noted.")
    act = partial(leavers.remove, actor=actor)
    return form_page(request, page, LeaverForm.of(request), act, effects=_record_under)


def _record_under(identifier: str) -> list[str]:
    person = person_to_erase(identifier)
    sites = ", ".join(sites_of([person.id]) or ["any"])
    return [f"The record {identifier}. Photos: {person.photos.count()}. Sites: {sites}."]


def give_copy(request: HttpRequest, case_id: UUID | None = None) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    case = case_id and get_object_or_404(Case, id=case_id)
    page = Page(
        "Give somebody a copy of their data",
        intro="For a request under Article 15. It has what Vestige holds on them, and the models "
        "that learnt from them. The download goes on the ledger. Delete your own copy afterwards.",
        button="Download the copy",
        back=case.get_absolute_url() if case else reverse("case-list"),
        warning="Hand it only to the person whom this identifier belongs to.",
        is_grave=False,
    )
    known = case and {"identifier": case.file.details().identifier, "proof": case.proof}
    form, act = (
        access_copy.CopyForm.of(request, initial=known),
        partial(access_copy.give, actor=actor),
    )
    return form_page(request, page, form, act, effects=access_copy.effects)


@require_safe
def lineage(request: HttpRequest, case_id: UUID) -> HttpResponse:
    signed_in(request)
    case = get_object_or_404(Case, id=case_id)
    return render(request, "cases/lineage.html", {"case": case, "lineage": lineage_of(case)})
