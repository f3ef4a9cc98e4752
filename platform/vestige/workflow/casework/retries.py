"""Stop an erasure or an audit. A deletion cannot be stopped, since half of one helps nobody."""

from uuid import UUID

from django.db import transaction

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.jobs.models import Job, Jobs
from vestige.workflow.moves import changing


def stoppable(case_id: UUID) -> Jobs:
    return Job.objects.filter(case=case_id, kind__in=Job.HEAVY, state__in=Job.ACTIVE)


@transaction.atomic
def cancel(*, actor: User, case_id: UUID) -> None:
    """Its worker loses the lease, so it writes nothing more, and ends at its next step."""
    actor.require(Duty.CARRY_OUT)
    # The job's row before the request's, as a worker takes them.
    ended = {"state": Job.State.FAILED, "error": "It was stopped by hand.", "lease_token": None}
    if not stoppable(case_id).update(**ended):
        raise ConflictError("No erasure or audit of this request is waiting or running.")
    with changing(case_id) as case:
        case.has_failed = True
        record(case, "job.stopped", actor)


def can_cancel(case: Case) -> bool:
    return stoppable(case.id).exists()
