"""A request's state in the protocol's four words."""

from datetime import datetime, time

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from vestige.cases.models import Case, State
from vestige.events import opendsr_signatures
from vestige.opendsr.messages import OpenDsrStatus
from vestige.opendsr.models import Status, SubjectRequest

# There is no word for a refusal, or for an erasure in part. Neither may read as completed.
_ENDINGS = {State.CERTIFIED.value: Status.COMPLETED, State.NOT_FOUND.value: Status.COMPLETED}


def status_of(case: Case) -> Status:
    if case.is_open:
        return Status.PENDING if case.state == State.RECEIVED else Status.IN_PROGRESS
    return _ENDINGS.get(case.state, Status.CANCELLED)


def message(request: SubjectRequest, status: Status | None = None) -> OpenDsrStatus:
    case = request.case.dealt_with_under
    status = status or status_of(case)
    has_results = status == Status.COMPLETED and case.state == State.CERTIFIED
    return OpenDsrStatus(
        controller_id=str(request.controller_id),
        subject_request_id=request.subject_request_id,
        expected_completion_time=expected_completion(request),
        request_status=status.value,
        results_url=f"{settings.PUBLIC_URL}{reverse('verify', args=[case.id])}"
        if has_results
        else None,
        extensions={
            opendsr_signatures.domain(): {"reference": case.reference, "state": case.state}
        },
    )


def expected_completion(request: SubjectRequest) -> datetime:
    due = request.case.dealt_with_under.due
    return datetime.combine(due, time(23, 59, 59), timezone.get_current_timezone())
