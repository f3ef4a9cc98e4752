"""Write to the person about a request that stays as it is."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import locked, record
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.notices.letters import notify
from vestige.notices.models import Kind, Notice
from vestige.workflow.casework import outcomes

_INTERIM_DAYS_AHEAD = 2


@transaction.atomic
def write(*, actor: User, case_id: UUID, kind: Kind, reason: str = "") -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    case = locked(case_id)
    if not case.file.exists():
        raise ConflictError("This request has shed the person's details.")
    notify(case, kind, reason=reason, **outcomes.wording_for(case, kind))
    record(case, "notice.written", actor, kind=kind.value)


def write_interim_statements() -> None:
    """Where the deadline is about to come before the certificate."""
    soon = timezone.localdate() + timedelta(days=_INTERIM_DAYS_AHEAD)
    written = Notice.objects.filter(case=OuterRef("id"), kind=Kind.INTERIM)
    late = Case.objects.open().filter(~Exists(written), due__lte=soon, joined_to=None)
    for case_id in late.exclude(approved_by=None).values_list("id", flat=True):
        with transaction.atomic():
            if (case := locked(case_id)).is_open and late.filter(id=case_id).exists():
                notify(case, Kind.INTERIM, **outcomes.wording_for(case, Kind.INTERIM))
