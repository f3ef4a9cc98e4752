"""Cases that wait for one model share an erasure. Each has its own audit and review.

Their candidate is released once all are accepted, because the release destroys the model that
any further audit would be compared with. If it is dropped instead, each goes on alone.
"""

from collections.abc import Sequence
from datetime import timedelta
from itertools import islice
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from vestige.cases.models import Case, State
from vestige.jobs.models import Job, Jobs
from vestige.ledger.actions import Action
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport
from vestige.workflow.moves import advance, go_on

# A request that is due so soon never waits for the review of one that is not.
_URGENT_WITHIN = timedelta(days=7)
_READY = (State.ACCEPTED, State.FINALISING)


def companions_of(job: Job, case: Case) -> list[Case]:
    """Those whose erasure can be done in this job's run, the earliest deadline first."""
    if job.settings or not _may_share(case):
        return []
    (own,), soon = case.plan.erasures, timezone.localdate() + _URGENT_WITHIN
    waiting = Case.objects.filter(jobs__in=_waiting().filter(model=job.model))
    alike = (
        other
        for other in waiting.order_by("due", "filed_at").iterator()
        if _may_share(other) and (other.due <= soon) == (case.due <= soon)
        if all((e.method, e.settings) == (own.method, own.settings) for e in other.plan.erasures)
    )
    return list(islice(alike, settings.BATCH_SIZE - 1))


def _may_share(case: Case) -> bool:
    """Only a first attempt, so that a hard case costs the others one round at most.

    Only with one model, since a release would else have to wait for a whole web of cases.
    """
    return len(case.plan.erasures) == 1 and case.jobs.filter(kind=Job.Kind.ERASE).count() == 1


def _waiting() -> Jobs:
    return Job.objects.filter(kind=Job.Kind.ERASE, state=Job.State.QUEUED, case__hold="")


def end_jobs_of(companions: Sequence[Case], case: Case) -> bool:
    """In a transaction. False, with nothing changed, if one was stopped or held meanwhile."""
    list(Job.objects.select_for_update().filter(case__in=companions, state=Job.State.QUEUED))
    theirs = _waiting().filter(case__in=companions)
    if companions and (theirs.count() < len(companions) or Case.objects.locked(case.id).hold):
        return False
    theirs.update(state=Job.State.DONE, stage="Done in another request's run", progress=1)
    return True


def sharing(case: Case) -> QuerySet[Case]:
    """The other requests that the release of this one's candidate would speak for."""
    reports = AuditReport.objects.filter(candidate__in=_candidates(case)).exclude(case=case)
    return Case.objects.filter(id__in=reports.values("case")).order_by("id")


def _candidates(case: Case) -> QuerySet[ModelVersion]:
    ours = case.reports.values("candidate")
    return ModelVersion.objects.filter(id__in=ours, state=ModelVersion.State.CANDIDATE)


def is_ready(case: Case) -> bool:
    return case.state in _READY and not (case.has_failed or case.hold)


def accept(case: Case) -> None:
    if sharing(case).exists():
        advance(case, State.ACCEPTED)
        transaction.on_commit(settle)
    else:
        go_on(case)


def leave(case: Case) -> None:
    """The others must not wait for this request, nor release a model without its person."""
    if sharing(case).exists():
        drop(_candidates(case).get())


def drop(candidate: ModelVersion) -> None:
    registry.reject(candidate)
    transaction.on_commit(settle)


def has_lost_candidate(case: Case) -> bool:
    last = case.reports.select_related("candidate").defer("body").last()
    if last is None or last.candidate.model_id not in case.plan.model_ids:
        return False
    return last.candidate.state == ModelVersion.State.REJECTED


def settle() -> None:
    """Move on whoever waited for the others. Each is locked alone, so reviews cannot deadlock."""
    lost = AuditReport.objects.filter(candidate__state=ModelVersion.State.REJECTED, review=None)
    waiting = Q(state=State.ACCEPTED) | Q(state=State.IN_REVIEW, id__in=lost.values("case"))
    in_turn = Case.objects.filter(waiting).order_by("due", "filed_at")
    for case_id in list(in_turn.values_list("id", flat=True)):
        _settle(case_id)


@transaction.atomic
def _settle(case_id: UUID) -> None:
    if (case := Case.objects.locked(case_id)).state not in (State.ACCEPTED, State.IN_REVIEW):
        return
    if has_lost_candidate(case):
        go_on(case)
        case.log(Action.CANDIDATE_DROPPED)
    elif case.state == State.ACCEPTED and all(map(is_ready, sharing(case))):
        advance(case, State.FINALISING)
