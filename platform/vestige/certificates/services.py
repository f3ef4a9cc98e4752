"""What happens to a certificate, or a key, after it is issued."""

import hashlib
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.states import changing, record
from vestige.certificates.keys import KeyRecord, Keys
from vestige.certificates.models import Certificate
from vestige.errors import ConflictError, NotAllowedError
from vestige.ledger import services as ledger
from vestige.notices.models import Kind
from vestige.notices.writing import notify
from vestige.organisation.models import Organisation
from vestige.reviews.services import is_independent
from vestige.storage import places


def revoke(*, actor: User, case_id: UUID, ground: str, reason: str) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id, may_be_closed=True) as case:
        standing = Certificate.objects.filter(case=case, revoked_at=None)
        if not standing.update(revoked_at=timezone.now(), revocation=ground):
            raise ConflictError("There is no certificate, or it is revoked already.")
        record(case, "certificate.revoked", actor, note=reason * case.file.exists(), ground=ground)
        for request in case.with_joined():
            if request.verified_at:
                notify(
                    request,
                    Kind.REVOKED,
                    ground=Certificate.Revocation(ground).label,
                    reason=reason,
                )


def add_countersignature(*, actor: User, case_id: UUID, pdf: bytes) -> None:
    """Whose key made it is for each reader to check, against a root of their own choice."""
    # Slow to import, and only this page needs it.
    from vestige.certificates.verifying import VerificationError, check

    actor.require(Duty.REVIEW)
    with changing(case_id, may_be_closed=True) as case:
        certificate = Certificate.objects.get(case=case)
        if not is_independent(actor, case):
            raise NotAllowedError("Whoever approved or ran an erasure may not countersign it.")
        if certificate.countersigned_sha256 or certificate.revoked_at:
            raise ConflictError("This certificate is countersigned already, or revoked.")
        if not pdf.startswith(certificate.read()):
            raise InputError("That file is not this certificate.")
        try:
            if check(pdf, None).countersignature is None:
                raise InputError("That file has no countersignature. Run 'vestige countersign'.")
        except VerificationError as error:
            raise InputError(str(error)) from None
        certificate.countersigned_sha256 = hashlib.sha256(pdf).hexdigest()
        certificate.save()
        places.write(certificate.path, pdf)
        record(case, "certificate.countersigned", actor, sha256=certificate.countersigned_sha256)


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
