from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from audits.findings import Finding
from vestige.accounts.models import Duty
from vestige.cases.case_file import Details
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.law import REFUSALS
from vestige.cases.models import Case, State
from vestige.certificates.models import Certificate
from vestige.core.forms import Page
from vestige.gallery.models import Photo
from vestige.intake import uploads
from vestige.notices.letters import compose
from vestige.notices.models import Kind, Letter
from vestige.organisation.models import FILE_STORES, OutsideSystem
from vestige.registry.models import Deployment
from vestige.reviews.models import AuditExport
from vestige.training_sets import sets
from vestige.web.next_action import next_action
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import steps
from vestige.workflow.casework.arrival.filing import CaseForm, file_case, is_free
from vestige.workflow.casework.endings import duplicates, nothing_held
from vestige.workflow.casework.handling import attachments, clocks, outcomes, restrictions
from vestige.workflow.casework.overview import timeline
from vestige.workflow.casework.planning import generators, planner
from vestige.workflow.casework.systems import tasks
from vestige.workflow.step import Step

_RELATED_SHOWN = 10
_GROUNDS = REFUSALS | dict(Certificate.Revocation.choices)


def new_case(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)

    def act(subject: str, country: str, **given: Any) -> HttpResponse:
        said = {name: given.pop(name) for name in ("name", "email", "agent", "message")}
        details = Details(identifier=subject, **said)
        subject = subject if is_free(subject) else ""
        return redirect(
            file_case(
                actor=actor, subject=subject, details=details, country=country or None, **given
            )
        )

    page = Page(
        "File a request",
        intro="For one that came by letter, by mail or in person.",
        button="File the request",
        back=reverse("case-list"),
    )
    initial = {"received": timezone.localdate()}
    return form_page(request, page, CaseForm.of(request, initial=initial), act)


@require_safe
def case_detail(request: HttpRequest, case_id: UUID) -> HttpResponse:
    cases = Case.objects.select_related("assignee", "joined_to", "certificate")
    case, user = get_object_or_404(cases, id=case_id), signed_in(request)
    offered = {
        step.name: reverse(f"case-{step.name}", args=[case.id])
        for step in steps.STEPS
        if user.may(step.duty) and step.is_open(case)
    }
    menu = {
        title: [(step.title, offered[step.name]) for step in group if step.name in offered]
        for title, group in steps.MENU.items()
    }
    if user.may(Duty.HANDLE_REQUESTS) and case.verified_at and case.claimed:
        copy = reverse("case-copy", args=[case.id])
        menu["Write to the person"].append(("Give them a copy of their data", copy))
    action, notices = next_action(case), list(case.notices.all())
    followers = case.with_followers()[1:]
    related = case.related().exclude(id__in=[each.id for each in followers])
    context = {
        "case": case,
        "details": case.file.details(),
        "next": action,
        "is_my_turn": action and action.duty and user.may(action.duty),
        "job": case.jobs.last(),
        "offered": offered,
        "menu": {title: links for title, links in menu.items() if links},
        "stages": timeline.stages(case),
        "events": timeline.events(
            case, with_notes=user.may(Duty.COMMENT), with_names=user.may(Duty.HANDLE_REQUESTS)
        )[::-1],
        "related": Paginator(related.order_by("-received", "id"), _RELATED_SHOWN).page(1),
        "alike": case.is_open and not case.joined_to and duplicates.alike(case).first(),
        "followers": followers,
        "notices": notices,
        "is_acknowledged": any(n.kind == Kind.ACKNOWLEDGEMENT and n.sent_at for n in notices),
        "tasks": case.tasks.order_by("system"),
        "reports": case.reports.select_related("review", "candidate__model").reverse(),
        "exports": AuditExport.objects.at_large().select_related("report", "auditor"),
        "has_unused_uploads": uploads.unused().exists,
        "stores": case.stores_finding and Finding.model_validate(case.stores_finding),
        "training_sets": [each.name for each in OutsideSystem.objects.filter(way__in=FILE_STORES)],
        "restricting": restrictions.due(case),
        "unready_sets": sets.unready() if case.state == State.RECEIVED else [],
        "kept": outcomes.kept(case),
        "certificate": getattr(case, "certificate", None),
    }
    return render(request, "cases/detail.html", context | whereabouts(case))


def whereabouts(case: Case) -> dict[str, Any]:
    """Where the person is, or was when the erasure was approved."""
    if case.frozen_plan:
        plan = case.plan
        found = {"plan": plan, "photos": plan.photo_count, "declarations": plan.declarations}
    elif case.state == State.RECEIVED and (case.person_id or case.generator_ids):
        found = {
            "photos": case.person_id and Photo.objects.filter(person_id=case.person_id).count(),
            "declarations": planner.declarations_of(case),
            "systems": case.claimed and tasks.systems_for(case),
        }
    else:
        return {}
    deployments = Deployment.objects.filter(retired_at=None).select_related("version__model")
    return found | {
        "is_found": True,
        "has_record": case.plan.has_record if case.frozen_plan else bool(case.person_id),
        "generators": [
            (model, ConceptRequest.find(case.id, model.id)) for model in generators.named(case)
        ],
        "deployments": deployments.order_by("name"),
    }


def take_step(request: HttpRequest, case_id: UUID, step: Step) -> HttpResponse:
    actor, case = signed_in(request, step.duty), get_object_or_404(Case, id=case_id)
    step.check(case)
    form = step.form.of(request, case=case)
    mergers = _mergers(case) if step is duplicates.merge else None
    return form_page(
        request,
        replace(step, back=case.get_absolute_url()),
        form,
        partial(step, actor=actor, case_id=case.id),
        mergers=mergers,
        effects=lambda **_: step.effects(case),
        preview=partial(letter_of, case, step.notice)
        if step.notice and not case.is_retention
        else None,
        case=case,
        requester=case.file.details() if actor.may(Duty.HANDLE_REQUESTS) else None,
    )


def _mergers(case: Case) -> list[tuple[duplicates.Merger, list[tuple[Case, Details]]]]:
    """Each with the two requests, to be shown side by side."""
    mergers = (duplicates.foresee(case, other) for other in duplicates.alike(case))
    return [(m, [(each, each.file.details()) for each in (case, m.staying)]) for m in mergers]


def letter_of(case: Case, kind: Kind, **answers: Any) -> Letter:
    """The notice that a step would write."""
    values = answers | outcomes.wording_for(case, kind)
    if "original" in answers:
        merger = duplicates.foresee(case, answers["original"])
        values |= {"original": merger.staying.reference, "due": merger.due}
    if "ground" in answers:
        values["ground"] = _GROUNDS[answers["ground"]]
    if kind is Kind.NOT_FOUND:
        values["places"] = nothing_held.places_searched(case, answers.get("site", ""))
    if kind is Kind.ERASED_BEFORE:
        values |= nothing_held.earlier_erasure(case, answers.get("site", ""))
    if kind is Kind.REOPENED:
        values["due"] = clocks.due_of(case.with_followers(), clocks.extended_on(case))
    if kind is Kind.EXTENSION:
        values["until"] = clocks.extended_due(case)
    return compose(case, kind, **values)


@require_safe
def open_attachment(request: HttpRequest, case_id: UUID, attachment_id: UUID) -> HttpResponseBase:
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    return attachments.opened(actor, get_object_or_404(Case, id=case_id), attachment_id)
