"""What happens to a certificate, or a key, after it is issued."""

from uuid import UUID

from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.certificates.models import Certificate
from vestige.core.errors import ConflictError
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.moves import changing


def revoke(*, actor: User, case_id: UUID, ground: str, reason: str) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id, may_be_closed=True) as case:
        standing = Certificate.objects.filter(case=case, revoked_at=None)
        if not standing.update(revoked_at=timezone.now(), revocation=ground):
            raise ConflictError("There is no certificate, or it is revoked already.")
        record(case, "certificate.revoked", actor, note=reason * case.file.exists(), ground=ground)
        for request in case.with_joined():
            for notice in request.notices.withdrawn():
                record(request, "notice.withdrawn", actor, kind=notice.kind)
            if request.verified_at:
                notify(
                    request,
                    Kind.REVOKED,
                    ground=Certificate.Revocation(ground).label,
                    reason=reason,
                )
