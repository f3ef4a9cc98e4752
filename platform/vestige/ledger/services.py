from collections.abc import Mapping, Sequence
from uuid import UUID

import rfc8785
from django.db import connection, transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.core.errors import CorruptionError
from vestige.core.inserts import insert
from vestige.ledger.actions import Action
from vestige.ledger.chain import GENESIS, hash_of
from vestige.ledger.models import Entry

Details = Mapping[str, str | int | None]

# Every writer waits its turn for these, so they bypass the ORM.
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('vestige_ledger'))"
_HEAD = f"SELECT sequence, sha256 FROM {Entry._meta.db_table} ORDER BY sequence DESC LIMIT 1"


def append(
    action: Action,
    *,
    actor: User | None = None,
    case_id: UUID | None = None,
    **details: str | int | None,
) -> Entry:
    """Call this inside the transaction that makes the change, so that both or neither happen."""
    return append_all([(action, details)], actor=actor, case_id=case_id)[0]


@transaction.atomic(savepoint=False)
def append_all(
    actions: Sequence[tuple[Action, Details]], *, actor: User | None, case_id: UUID | None
) -> list[Entry]:
    entries = [
        Entry(action=action, actor=actor, case_id=case_id, details=rfc8785.dumps(details).decode())
        for action, details in actions
    ]
    sequence, previous = _locked_head()
    for entry in entries:
        entry.sequence = sequence = sequence + 1
        entry.at, entry.previous = timezone.now(), previous
        entry.sha256 = previous = hash_of(entry.fields)
    if not insert(*entries):
        raise CorruptionError("The ledger forks: it has an entry that its last one does not know.")
    return entries


def _locked_head() -> tuple[int, str]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Two statements, so that the second sees what the lock's last holder wrote.
            cursor.execute(f"{_LOCK}; {_HEAD}")
            cursor.nextset()
        else:
            cursor.execute(_HEAD)
        return cursor.fetchone() or (0, GENESIS)


def head() -> int:
    last = Entry.objects.last()
    return last.sequence if last else 0
