"""What can happen to a certificate once it is issued: a revocation, or a countersignature."""

import hashlib
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.certificates.countersignatures import (
    ADDED,
    UNVOUCHED,
    auditor_roots,
    check_may_countersign,
    judge,
)
from vestige.certificates.models import Certificate
from vestige.core import places
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Text
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.moves import changing
from vestige.workflow.step import TO_THE_PERSON, StepForm, step


class CertificateRevocationForm(StepForm):
    ground = Choice(help_text="The public page shows it.", choices=Certificate.Revocation)
    reason = Text(label="What happened", help_text=TO_THE_PERSON)


def _standing(case: Case) -> QuerySet[Certificate]:
    return Certificate.objects.filter(case=case, revoked_at=None)


@step(
    "revoke",
    operation="revoke_certificate",
    title="Revoke the certificate",
    button="Revoke",
    warning="This is final. Its public page will say that it must not be relied on.",
    done="The certificate is revoked.",
    form=CertificateRevocationForm,
    needs=[(_standing, "There is no certificate, or it is revoked already.")],
    may_be_closed=True,
    notice=Kind.REVOKED,
)
def revoke(case: Case, actor: User, ground: str, reason: str) -> None:
    _standing(case).update(revoked_at=timezone.now(), revocation=ground)
    case.log("certificate.revoked", actor, note=reason * case.file.exists(), ground=ground)
    for each in case.with_followers():
        unsent = each.notices.filter(kind=Kind.COMPLETED, sent_at=None)
        if unsent.update(lapses_on=timezone.localdate()):
            each.log("notice.withdrawn", actor, kind=Kind.COMPLETED.value)
    notify(case, Kind.REVOKED, ground=Certificate.Revocation(ground).label, reason=reason)


def countersign(*, actor: User, case_id: UUID, pdf: bytes) -> None:
    """With no roots named it is taken unvouched, since a reader may have roots of their own."""
    with changing(case_id, may_be_closed=True) as case:
        check_may_countersign(actor, certificate := Certificate.objects.get(case=case))
        if not pdf.startswith(certificate.read_as_issued()):
            raise InputError("That file is not this certificate.")
        roots, sha256 = auditor_roots(), hashlib.sha256(pdf).hexdigest()
        if not judge(pdf, roots).counts and roots:
            raise InputError(
                f"{UNVOUCHED}, so it would count for nothing. "
                "Ask the operator to add your root to VESTIGE_AUDITOR_ROOTS."
            )
        if sha256 == certificate.countersigned_sha256:
            raise ConflictError("This certificate carries that countersignature already.")
        if certificate.countersigned_sha256:
            certificate.replaced_sha256s.append(certificate.countersigned_sha256)
        certificate.countersigned_sha256 = sha256
        certificate.save()
        places.write(certificate.path, pdf)
        case.log(ADDED, actor, sha256=sha256)
