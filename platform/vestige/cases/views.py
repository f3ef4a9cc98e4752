from functools import partial
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import F, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from audits.findings import Finding
from vestige.accounts.models import Role
from vestige.accounts.services import signed_in
from vestige.cases import attachments, services, timeline
from vestige.cases.discovery import discover
from vestige.cases.forms import ApprovalForm, RequestForm
from vestige.cases.models import ErasureRequest
from vestige.certificates.models import Certificate
from vestige.certificates.statement import Statement
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.pages import submitted

_PAGE_SIZE = 50


@require_safe
def case_list(request: HttpRequest) -> HttpResponse:
    jobs = Job.objects.filter(case=OuterRef("id")).order_by("-created_at")
    cases = ErasureRequest.objects.annotate(
        last_job_state=Subquery(jobs.values("state")[:1]), opinion=F("certificate__opinion")
    )
    cases = cases.order_by(F("closed_at").desc(nulls_first=True), "due", "id")
    page = Paginator(cases, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "case_list.html", {"page": page})


def new_case(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    user.require(Role.DPO, "file a request")
    form = RequestForm(
        request.POST if request.method == "POST" else None,
        initial={"received": timezone.localdate()},
        label_suffix="",
    )
    if case := submitted(form, partial(services.file_request, actor=user)):
        return redirect(case)
    return render(request, "case_new.html", {"form": form}, status=400 if form.errors else 200)


@require_safe
def case_detail(request: HttpRequest, case_id: UUID) -> HttpResponse:
    case = get_object_or_404(ErasureRequest, id=case_id)
    job = case.jobs.last()
    certificate = Certificate.objects.filter(case=case).first()
    context = {
        "case": case,
        "job": job,
        "plan": case.plan if case.frozen_plan else None,
        "stages": timeline.stages(case),
        "events": timeline.events(case),
        "reports": list(case.reports.select_related("review", "candidate")),
        "stores": case.stores_finding and Finding.model_validate(case.stores_finding),
        "certificate": certificate,
        "failed": certificate and Statement.model_validate(certificate.statement).failed,
        "contact": attachments.contact_of(case),
        "attachments": attachments.attachments_of(case),
        "takes_files": Person.objects.filter(id=case.person_id)
        .exclude(state="destroying")
        .exists(),
        "can_retry": services.can_retry(case),
    }
    return render(request, "case.html", context)


@require_safe
def job_progress(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(Job, id=job_id)
    if not job.is_active:
        return HttpResponseClientRefresh()
    waits = job.state == Job.State.QUEUED and not claimable().filter(id=job.id).exists()
    return render(request, "parts/progress.html", {"job": job, "waits_its_turn": waits})


def approve_case(request: HttpRequest, case_id: UUID) -> HttpResponse:
    case, user = get_object_or_404(ErasureRequest, id=case_id), signed_in(request)
    user.require(Role.DPO, "approve a request")
    if case.state != ErasureRequest.State.RECEIVED:
        return redirect(case)
    found = discover(case)
    if found.undecided:
        return redirect("case-lookalikes", case.id)
    plan = services.draft_plan(case)
    form = ApprovalForm(request.POST if request.method == "POST" else None, label_suffix="")
    if plan.model_id is None:
        del form.fields["policy"]
    if submitted(form, partial(services.approve, actor=user, case_id=case.id)):
        return redirect(case)
    context = {"case": case, "plan": plan, "form": form, "search": found.search}
    return render(request, "case_approve.html", context, status=400 if form.errors else 200)


@require_POST
def retry_case(request: HttpRequest, case_id: UUID) -> HttpResponse:
    case = get_object_or_404(ErasureRequest, id=case_id)
    services.retry(actor=signed_in(request), case_id=case.id)
    return redirect(case)
