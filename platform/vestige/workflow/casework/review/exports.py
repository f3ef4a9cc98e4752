"""Let an outside auditor repeat an audit. Their copy holds up certificates until it is deleted."""

import io
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING
from uuid import UUID

from django import forms
from django.utils import timezone

from unlearning.files import MEGABYTE
from vestige.accounts.models import Duty, Role, User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.core.forms import Form
from vestige.kinds.base import Files, command_line
from vestige.kinds.catalogue import kind_of
from vestige.ledger.actions import Action
from vestige.reviews.models import AuditExport, AuditReport
from vestige.reviews.services import is_independent
from vestige.workflow.casework.review import exports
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
        case.log(Action.EXPORT_GRANTED, actor, to=auditor.pk, until=expiry.isoformat())
    return export


def download(*, actor: User, export_id: UUID) -> Iterator[bytes]:
    """It is made as it is sent, so that it holds nobody who has been erased since the audit."""
    actor.require(Duty.REVIEW)
    with changing(AuditExport.objects.get(id=export_id).report.case_id, may_be_closed=True) as case:
        export = AuditExport.objects.get(id=export_id)
        if export.auditor != actor:
            raise NotAllowedError("This export was granted to another auditor.")
        if not export.is_available:
            raise ConflictError(
                "This export has expired or was withdrawn, or its audit has been reviewed."
            )
        export.downloaded_at, export.deleted_at = timezone.now(), None
        export.save()
        case.log(Action.EXPORT_DOWNLOADED, actor)
    return archive(export.report)


def withdraw(*, actor: User, export: AuditExport) -> None:
    """It can no longer be downloaded. A copy that was is still at large."""
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(export.report.case_id, may_be_closed=True) as case:
        now = timezone.now()
        if not AuditExport.objects.filter(id=export.id, expires_at__gt=now).update(expires_at=now):
            raise ConflictError("This export has already expired, or been withdrawn.")
        case.log(Action.EXPORT_WITHDRAWN, actor, to=export.auditor_id)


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
        case.log(Action.EXPORT_DELETED, actor)
    Case.objects.rescan_soon()


class NewExportForm(Form):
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


if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_README = """\
This repeats the audit of {reference}. Install Vestige, and run in this folder:

{command}

Compare the findings with report.json.{unlike}{warnings}

These are the photos of real people, and a model that has learnt from them. Delete every copy when
you are done, and confirm that in Vestige: no certificate is issued until you have.
"""


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: "ReadableBuffer") -> int:
        self._pieces.append(bytes(content))
        return len(self._pieces[-1])

    def drained(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def archive(report: AuditReport) -> Iterator[bytes]:
    """In small pieces, since the server would spool a large one to the disk."""
    with zipfile.ZipFile(sink := _Sink(), "w") as packed:
        for name, content in _files(report):
            source = io.BytesIO(content) if isinstance(content, bytes) else content
            with packed.open(name, "w", force_zip64=True) as file:
                while piece := source.read(MEGABYTE):
                    file.write(piece)
                    yield sink.drained()
    yield sink.drained()


def _files(report: AuditReport) -> Files:
    kind = kind_of(report.candidate.model)
    flags, files = kind.export(report)
    readme = _README.format(
        reference=report.case.reference,
        command=command_line("audit", kind.audit_command, flags.items()),
        unlike=kind.export_note(report),
        warnings="".join(f"\n\nThe method warned: {warning}" for warning in report.warnings),
    )
    yield "README.txt", readme.encode()
    yield "report.json", report.as_json()
    yield from files
