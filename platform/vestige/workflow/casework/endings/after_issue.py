"""What can happen to a certificate once it is issued: a revocation, a countersignature or news."""

import hashlib
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from unlearning.methods import Grade
from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.certificates.countersignatures import (
    UNVOUCHED,
    auditor_roots,
    check_may_countersign,
    judge,
)
from vestige.certificates.doubts import standing_of, standings_of
from vestige.certificates.models import Certificate
from vestige.core import file_storage
from vestige.core.batches import batches
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Text
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import CERTIFYING, Kind
from vestige.workflow.moves import changing
from vestige.workflow.step import TO_THE_PERSON, StepForm, step

_AT_ONCE = 500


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
    case.log(Action.CERTIFICATE_REVOKED, actor, note=reason * case.file.exists(), ground=ground)
    for each in case.with_followers():
        for kind in CERTIFYING:
            if each.notices.filter(kind=kind, sent_at=None).update(lapses_on=timezone.localdate()):
                each.log(Action.NOTICE_WITHDRAWN, actor, kind=kind.value)
    notify(case, Kind.REVOKED, ground=Certificate.Revocation(ground).label, reason=reason)


def tell_of_rebuilt_models() -> None:
    """Once to each person, while we still have their address."""
    # The statements of releases up to 0.2.0 were stored without their grade.
    adjusted = Q(statement__grade=Grade.ADJUSTED) | ~Q(statement__has_key="grade")
    untold = Certificate.objects.filter(adjusted, revoked_at=None, case__is_purged=False).exclude(
        case__notices__kind=Kind.REBUILT
    )
    rebuilt: list[UUID] = []
    for some in batches(list(untold.values_list("case", flat=True)), _AT_ONCE):
        certificates = Certificate.objects.filter(case__in=some).select_related("case")
        standings = standings_of(list(certificates))
        rebuilt += [case_id for case_id, standing in standings.items() if standing.is_rebuilt]
    for case_id in rebuilt:
        with changing(case_id, may_be_closed=True) as case:
            certificate = untold.filter(case=case).first()
            if certificate and (standing := standing_of(certificate)).is_rebuilt:
                news, page = standing.to_the_person.news, certificate.content.verify_url
                notify(case, Kind.REBUILT, news=news, page=page)
                case.log(Action.NOTICE_WRITTEN, kind=Kind.REBUILT.value)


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
        file_storage.write(certificate.path, pdf)
        case.log(Action.CERTIFICATE_COUNTERSIGNED, actor, sha256=sha256)
