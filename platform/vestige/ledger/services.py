from uuid import UUID

import rfc8785
from django.db import connection, transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.ledger.chain import GENESIS, hash_of
from vestige.ledger.models import Entry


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
    entry.sha256 = hash_of(entry.fields)
    entry.save(force_insert=True)
    return entry
