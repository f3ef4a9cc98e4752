"""How a request changes: under its lock, with a ledger entry, and into the journal."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from vestige.cases.changes import locked
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.recovery import journal

_JOB_OF_STATE = {
    State.SEALING: Job.Kind.SEAL,
    State.ERASING: Job.Kind.ERASE,
    State.AUDITING: Job.Kind.AUDIT,
    State.FINALISING: Job.Kind.FINALISE,
}


@contextmanager
def changing(case_id: UUID, *, may_be_closed: bool = False) -> Iterator[Case]:
    """A change that no restore may undo. The request is saved at the end."""
    with transaction.atomic():
        case = locked(case_id)
        if not (case.is_open or may_be_closed):
            raise ConflictError("This request is closed.")
        if case.joined_to_id and not may_be_closed:
            raise ConflictError(f"This request is dealt with under {case.joined_to}.")
        yield case
        case.save()
        transaction.on_commit(partial(journal.record, case_id))


def advance(case: Case, state: State) -> None:
    """Save only the new state, since a worker's copy may be old, and queue its work."""
    case.state, case.has_failed = state, False
    case.save(update_fields=["state", "has_failed"])
    if state in _JOB_OF_STATE:
        model = None if state == State.SEALING else case.generator or case.model
        enqueue(_JOB_OF_STATE[state], case=case, model=model)


def go_on(case: Case) -> None:
    """To the next model of which no erasure is accepted, or else to the release of them all."""
    accepted = set(case.reports.accepted().values_list("candidate__model", flat=True))
    turn = next((model for model in case.plan.model_ids if model not in accepted), None)
    case.generator_id = None if turn == case.model_id else turn
    case.save(update_fields=["generator"])
    advance(case, State.ERASING if turn else State.FINALISING)


def rescan_pending() -> None:
    """Scan again for each pending erasure whose day has come."""
    due = Case.objects.filter(state=State.PENDING, pending_until__lte=timezone.localdate())
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).state == State.PENDING:
                advance(case, State.FINALISING)
