"""Move a case on, queue the job of its new state, and journal it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from vestige.cases.models import Case, State
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.recovery import journal


@contextmanager
def changing(case_id: UUID, *, may_be_closed: bool = False) -> Iterator[Case]:
    """A change that no restore may undo. The request is saved at the end."""
    with transaction.atomic():
        case = Case.objects.locked(case_id)
        if not may_be_closed:
            case.check_open()
        yield case
        case.save()
        transaction.on_commit(partial(journal.record, case_id))


def advance(case: Case, state: State) -> None:
    case.move_to(state)
    if job := case.row.job:
        enqueue(Job.Kind(job), case=case, model=None if state == State.SEALING else case.model)


def go_on(case: Case) -> None:
    """To the next model of which no erasure is accepted, or else to the release of them all."""
    accepted = set(case.reports.accepted().values_list("candidate__model", flat=True))
    turn = next((model for model in case.plan.model_ids if model not in accepted), None)
    if turn:
        case.model_id = turn
        case.save(update_fields=["model"])
    advance(case, State.ERASING if turn else State.FINALISING)


def rescan_pending() -> None:
    """Scan again for each pending erasure whose day has come."""
    due = Case.objects.filter(state=State.PENDING, pending_until__lte=timezone.localdate())
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            if (case := Case.objects.locked(case_id)).state == State.PENDING:
                advance(case, State.FINALISING)
