"""What happens to a certificate, or a key, after it is issued."""

from uuid import UUID

from django.conf import settings
from django.utils import timezone

from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.states import changing, record
from vestige.certificates.keys import KeyRecord, Keys
from vestige.certificates.models import Certificate
from vestige.errors import ConflictError
from vestige.ledger import services as ledger
from vestige.notices.models import Kind
from vestige.notices.writing import notify
from vestige.organisation.models import Organisation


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


def rotate_key(*, actor: User) -> None:
    actor.require(Duty.ADMINISTER)
    if settings.SIGNING_KEY:
        raise ConflictError("To change your own key, name the new one in VESTIGE_SIGNING_KEY.")
    Keys(settings.HOME).rotate(Organisation.current().name)
    ledger.append("signing_key.rotated", actor=actor)


def revoke_key(*, actor: User, key: KeyRecord) -> None:
    actor.require(Duty.ADMINISTER)
    Keys(settings.HOME).revoke(key)
    ledger.append("signing_key.revoked", actor=actor, fingerprint=key.fingerprint)
