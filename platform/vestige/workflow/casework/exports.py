"""Let an outside auditor repeat an audit. Their copy holds up certificates until it is deleted."""

from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django import forms
from django.utils import timezone

from vestige.accounts.duties import Duty, Role
from vestige.accounts.models import User
from vestige.cases.changes import record, rescan_soon
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.core.forms import Form
from vestige.reviews.models import AuditExport, AuditReport
from vestige.reviews.services import is_independent
from vestige.workflow.casework import exports
from vestige.workflow.casework.export_archive import archive
from vestige.workflow.moves import changing

MAX_DAYS = 14


def grant(*, actor: User, report: AuditReport, auditor: User, days: int) -> AuditExport:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(report.case_id) as case:
        if not report.awaits_review:
            raise ConflictError("An audit can be exported only while it waits for its review.")
        if not (auditor.may(Duty.REVIEW) and is_independent(auditor, case)):
            raise ConflictError("Choose an auditor who neither approved nor ran this erasure.")
        expiry = timezone.now() + timedelta(days=min(days, MAX_DAYS))
        export = report.exports.create(auditor=auditor, expires_at=expiry)
        record(case, "export.granted", actor, to=auditor.pk, until=expiry.isoformat())
    return export


def download(*, actor: User, export_id: UUID) -> Iterator[bytes]:
    """It is made as it is sent, so that it holds nobody who has been erased since the audit."""
    actor.require(Duty.REVIEW)
    with changing(AuditExport.objects.get(id=export_id).report.case_id, may_be_closed=True) as case:
        export = AuditExport.objects.get(id=export_id)
        if export.auditor != actor:
            raise NotAllowedError("This export was granted to another auditor.")
        if not export.is_available:
            raise ConflictError("This export has expired, or its audit has been reviewed.")
        export.downloaded_at, export.deleted_at = timezone.now(), None
        export.save()
        record(case, "export.downloaded", actor)
    return archive(export.report)


def confirm_deleted(*, actor: User, export: AuditExport) -> None:
    actor.require(Duty.SETTLE_EXPORTS)
    if actor != export.auditor:
        actor.require(Duty.HANDLE_REQUESTS)
    with changing(export.report.case_id, may_be_closed=True) as case:
        if (
            not AuditExport.objects.at_large()
            .filter(id=export.id)
            .update(deleted_at=timezone.now())
        ):
            raise ConflictError("No copy of this export is on record.")
        record(case, "export.deleted", actor)
    rescan_soon()


class ExportForm(Form):
    auditor = forms.ModelChoiceField(
        User.objects.filter(role=Role.AUDITOR, is_active=True).order_by("username"),
        empty_label=None,
    )
    days = forms.IntegerField(
        label="Days for which they can download it",
        min_value=1,
        max_value=exports.MAX_DAYS,
        initial=3,
    )
