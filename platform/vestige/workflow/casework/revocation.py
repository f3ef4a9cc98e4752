"""Revoke a certificate, and tell whoever was sent it."""

from django.db.models import QuerySet
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.cases.models import Case
from vestige.certificates.models import Certificate
from vestige.core.forms import Choice, Text
from vestige.core.page import Page
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.step import (
    TO_THE_PERSON,
    StepForm,
    step,
)


class CertificateRevocationForm(StepForm):
    ground = Choice(help_text="The public page shows it.", choices=Certificate.Revocation)
    reason = Text(label="What happened", help_text=TO_THE_PERSON)


def _standing(case: Case) -> QuerySet[Certificate]:
    return Certificate.objects.filter(case=case, revoked_at=None)


@step(
    "revoke",
    "revoke_certificate",
    Page(
        "Revoke the certificate",
        button="Revoke",
        warning="This is final. Its public page will say that it must not be relied on.",
        done="The certificate is revoked.",
    ),
    CertificateRevocationForm,
    needs=[(_standing, "There is no certificate, or it is revoked already.")],
    may_be_closed=True,
    notice=Kind.REVOKED,
)
def revoke(case: Case, actor: User, ground: str, reason: str) -> None:
    _standing(case).update(revoked_at=timezone.now(), revocation=ground)
    record(case, "certificate.revoked", actor, note=reason * case.file.exists(), ground=ground)
    for each in case.with_joined():
        for notice in each.notices.withdrawn():
            record(each, "notice.withdrawn", actor, kind=notice.kind)
        if each.verified_at:
            notify(each, Kind.REVOKED, ground=Certificate.Revocation(ground).label, reason=reason)
