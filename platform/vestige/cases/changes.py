"""A case changes under its lock, and with a ledger entry."""

from uuid import UUID

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.cases.states import State
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry


def locked(case_id: UUID) -> Case:
    return Case.objects.select_for_update().get(id=case_id)


def record(
    case: Case,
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


def rescan_soon(case_id: UUID | None = None) -> None:
    """Something that may have held up this erasure, or any, has gone.

    A scan that is running may have seen it still, so it is told too: see `finalising`.
    """
    waiting = Case.objects.filter(state__in=(State.PENDING, State.FINALISING))
    told = waiting.filter(id=case_id) if case_id else waiting
    transaction.on_commit(lambda: told.update(pending_until=timezone.localdate()))
