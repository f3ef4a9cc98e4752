"""Report that something was put on record by mistake, and approve its correction."""

from dataclasses import replace
from functools import partial
from uuid import UUID

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.core.forms import Choice, Form, Page
from vestige.organisation.models import FILE_STORES, OutsideSystem
from vestige.registry.models import Deployment, ModelVersion
from vestige.web.pages import form_page, signed_in
from vestige.workflow.registry import slips

_REPORTING = Page(
    "",
    intro="Nothing changes until a data protection officer, who is not you, has approved.",
    button="Ask for the correction",
    done="It waits on the officers' overview.",
)


def of_version(request: HttpRequest, deployment_id: UUID) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    deployment = get_object_or_404(Deployment, id=deployment_id)
    had = ModelVersion.objects.filter(id__in=deployment.receipts.values("version"))
    form = slips.SlipForm.of(request)
    version = forms.ModelChoiceField(
        had.order_by("number"), label="The version that it never had", empty_label=None
    )
    form.fields = {"version": version} | form.fields
    back = deployment.version.model.get_absolute_url()
    page = replace(_REPORTING, title=f"Take back a version of {deployment}", back=back)
    act = partial(slips.report_version, actor=actor, deployment=deployment)
    return form_page(request, page, form, act)


def of_folder(request: HttpRequest, system_id: int) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    system = get_object_or_404(OutsideSystem, pk=system_id, way__in=FILE_STORES)
    page = replace(
        _REPORTING, title=f"Say that {system} is the wrong folder", back=reverse("models")
    )
    act = partial(slips.report_folder, actor=actor, system=system)
    return form_page(request, page, slips.SlipForm.of(request), act)


class DecisionForm(Form):
    decision = Choice(
        label="Have you checked that this is so?",
        choices={"approve": "Yes: correct the record", "decline": "No: leave the record as it is"},
    )


def decide(request: HttpRequest, number: int) -> HttpResponse:
    actor = signed_in(request, Duty.TRACK_COPIES)
    if (slip := next((each for each in slips.waiting() if each.number == number), None)) is None:
        raise Http404
    page = Page(
        "Approve a correction of the record",
        intro=f"{slip.reported_by} says: {slip.claim}\nTheir reason: {slip.reason}",
        button="Record my decision",
        back=reverse("overview"),
        warning="Any doubt that this entry raised on a certificate goes with it. If the entry was "
        "true, those certificates are false." * (request.POST.get("decision") != "decline"),
        done="Your decision is recorded.",
    )

    def act(decision: str) -> None:
        slips.decide(actor=actor, number=number, is_approved=decision == "approve")

    return form_page(request, page, DecisionForm.of(request), act)
