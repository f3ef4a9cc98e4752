from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from vestige.accounts.models import Duty
from vestige.intake import uploads
from vestige.jobs import presence
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.web.pages import page_of, signed_in

_PATIENCE = timedelta(seconds=30)


@require_safe
def job_detail(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(Job, id=job_id)
    if job.case:
        return redirect(job.case)
    remarks = uploads.remarks_of(job) if signed_in(request).may(Duty.MANAGE_MODELS) else None
    return render(request, "models/job.html", {"job": job, "remarks": remarks})


@require_safe
def progress(request: HttpRequest, job_id: UUID) -> HttpResponse:
    job = get_object_or_404(Job, id=job_id)
    if not job.is_active:
        return HttpResponseClientRefresh()
    is_queued = job.state == Job.State.QUEUED
    context = {
        "job": job,
        "waits_its_turn": is_queued
        and not job.not_before
        and not claimable().filter(id=job.id).exists(),
        "lacks_a_worker": is_queued
        and job.created_at < timezone.now() - _PATIENCE
        and not presence.served()[job.queue],
    }
    return render(request, "parts/progress.html", context)


def of_no_request() -> QuerySet[Job]:
    """But for enrolments and shards that went well, of which there are very many."""
    many = (Job.Kind.ENROL, Job.Kind.SHARD)
    jobs = Job.objects.filter(case=None).exclude(kind__in=many, state=Job.State.DONE)
    return jobs.order_by("-created_at")


@require_safe
def job_list(request: HttpRequest) -> HttpResponse:
    signed_in(request)
    return render(request, "models/jobs.html", {"jobs": page_of(request, of_no_request())})
