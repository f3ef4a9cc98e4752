"""How a request changes: under its lock, with a ledger entry, and into the journal."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest, State
from vestige.errors import ConflictError
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.recovery import journal

_JOB_OF_STATE = {
    State.SEALING: Job.Kind.SEAL,
    State.ERASING: Job.Kind.ERASE,
    State.AUDITING: Job.Kind.AUDIT,
    State.FINALISING: Job.Kind.FINALISE,
}


def locked(case_id: UUID) -> ErasureRequest:
    return ErasureRequest.objects.select_for_update().get(id=case_id)


@contextmanager
def changing(case_id: UUID, *, may_be_closed: bool = False) -> Iterator[ErasureRequest]:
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


def record(
    case: ErasureRequest,
    action: str,
    actor: User | None = None,
    *,
    note: str = "",
    **details: str | int | None,
) -> Entry:
    """The note may be personal, so the ledger holds only the name of its encrypted file."""
    if name := case.file.note(note):
        details["note"] = name
    return ledger.append(action, actor=actor, case_id=case.id, **details)


def advance(case: ErasureRequest, state: State) -> None:
    """Save only the new state, since a worker's copy may be old, and queue its work."""
    case.state, case.has_failed = state, False
    case.save(update_fields=["state", "has_failed"])
    if state in _JOB_OF_STATE:
        model = None if state == State.SEALING else case.generator or case.model
        enqueue(_JOB_OF_STATE[state], case=case, model=model)


def go_on(case: ErasureRequest) -> None:
    """To the next model of which no erasure is accepted, or else to the release of them all."""
    accepted = set(case.reports.accepted().values_list("candidate__model", flat=True))
    turn = next((model for model in case.plan.model_ids if model not in accepted), None)
    case.generator_id = None if turn == case.model_id else turn
    case.save(update_fields=["generator"])
    advance(case, State.ERASING if turn else State.FINALISING)


def rescan_pending() -> None:
    """Scan again for each pending erasure whose day has come."""
    due = ErasureRequest.objects.filter(
        state=State.PENDING, pending_until__lte=timezone.localdate()
    )
    for case_id in due.values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).state == State.PENDING:
                advance(case, State.FINALISING)


def rescan_soon(case_id: UUID | None = None) -> None:
    """Something that may have held up this erasure, or any, has gone.

    A scan that is running may have seen it still, so it is told too: see `finalising`.
    """
    waiting = ErasureRequest.objects.filter(state__in=(State.PENDING, State.FINALISING))
    told = waiting.filter(id=case_id) if case_id else waiting
    transaction.on_commit(lambda: told.update(pending_until=timezone.localdate()))
