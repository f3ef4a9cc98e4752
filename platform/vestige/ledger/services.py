from uuid import UUID

import rfc8785
from django.db import connection, transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.errors import CorruptionError
from vestige.ledger.models import GENESIS, Entry


@transaction.atomic
def append(
    action: str,
    *,
    actor: User | None = None,
    case_id: UUID | None = None,
    **details: str | int | None,
) -> Entry:
    """Call this inside the transaction that makes the change, so that both or neither happen."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext('vestige_ledger'))")
    head = Entry.objects.last()
    entry = Entry(
        sequence=head.sequence + 1 if head else 1,
        at=timezone.now(),
        action=action,
        actor=actor,
        case_id=case_id,
        details=rfc8785.dumps(details).decode(),
        previous=head.sha256 if head else GENESIS,
    )
    entry.sha256 = entry.computed_sha256()
    entry.save(force_insert=True)
    return entry


def check_chain() -> Entry | None:
    """Return the head, or raise at the first entry that was edited or removed.

    Entries cut from the end show only against a head kept elsewhere, as on a certificate.
    """
    head = None
    for sequence, entry in enumerate(Entry.objects.iterator(), start=1):
        if entry.sequence != sequence:
            raise CorruptionError(f"Ledger entry {sequence} is missing.")
        if entry.sha256 != entry.computed_sha256():
            raise CorruptionError(f"Ledger entry {sequence} was edited.")
        if entry.previous != (head.sha256 if head else GENESIS):
            raise CorruptionError(f"Ledger entry {sequence} does not follow the one before it.")
        head = entry
    return head
