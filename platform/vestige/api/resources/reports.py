"""Audit reports, their reviews, and exports for an outside auditor."""

import base64
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from audits.findings import Result
from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, Paged, answers_of
from vestige.api.operations import Call, Resource, Routes
from vestige.core.downloads import download
from vestige.ledger.actions import Action
from vestige.reviews import models, reconstructions, services
from vestige.workflow.casework.review import decisions, exports
from vestige.workflow.casework.review.exports import NewExportForm

routes = Routes("Reports and reviews")
_REPORT, _EXPORT = "reports/<uuid:report_id>/", "exports/<uuid:export_id>/"
_NewExport: Any = body_for(NewExportForm)


class Review(Resource):
    report_id: UUID
    decision: models.Review.Decision
    reason: str
    auditor: str
    decided_at: datetime

    @classmethod
    def extras(cls, row: models.Review, call: Call) -> dict[str, object]:
        return {"auditor": str(row.auditor)}


class Export(Resource):
    id: UUID
    report_id: UUID
    auditor_id: int
    expires_at: datetime
    downloaded_at: datetime | None
    deleted_at: datetime | None


class Report(Resource):
    id: UUID
    request_id: UUID
    model_id: UUID
    attempt: int
    run: int
    created_at: datetime
    result: Result
    warnings: list[str] = Field(description="The method's own. Read them before you decide.")
    failed_earlier: list[str] = Field(description="Findings that this same model failed before.")
    open_decisions: list[models.Review.Decision] = Field(description="Empty unless it waits.")
    review: Review | None
    exports: list[Export]

    @classmethod
    def extras(cls, row: models.AuditReport, call: Call) -> dict[str, object]:
        review = getattr(row, "review", None)
        return {
            "request_id": row.case_id,
            "model_id": row.candidate.model_id,
            "result": row.content.result,
            "failed_earlier": services.failed_earlier(row),
            "open_decisions": services.open_decisions(row) if row.awaits_review else [],
            "review": review and Review.of(review, call),
            "exports": [Export.of(export, call) for export in row.exports.all()],
        }


class FullReport(Report):
    content: models.Content


class ReportFilters(Paged):
    request_id: UUID | None = None
    awaits_review: bool | None = None


class NewReview(Body):
    decision: models.Review.Decision
    reason: str = Field(
        default="",
        max_length=services.MAX_REASON_LENGTH,
        description="Needed unless you accept. The certificate prints it, so name nobody.",
    )


class NewReason(Body):
    reason: str = Field(max_length=services.MAX_REASON_LENGTH)


class Pictures(BaseModel):
    """PNGs in base64, if the audit drew any."""

    before: str | None = None
    after: str | None = None


class Reconstructions(Pictures):
    grids: dict[str, Pictures] = Field(description="A generator's, for each group of prompts.")


@routes.get("reports/", Scope.READ_REPORTS, gives=Report, order="-created_at")
def list_reports(call: Call, query: ReportFilters) -> QuerySet[models.AuditReport]:
    """List audit reports, the newest first"""
    found = models.AuditReport.objects.select_related("candidate", "review__auditor")
    if query.request_id:
        found = found.filter(case=query.request_id)
    if query.awaits_review is not None:
        choose = found.filter if query.awaits_review else found.exclude
        found = choose(review=None, candidate__state="candidate")
    return found.prefetch_related("exports")


@routes.get(_REPORT, Scope.READ_REPORTS, gives=FullReport)
def get_report(call: Call, report_id: UUID) -> models.AuditReport:
    """Read an audit report, with its findings"""
    return get_object_or_404(models.AuditReport, id=report_id)


@routes.post(f"{_REPORT}review/", Scope.REVIEWS, gives=Review, status=201)
def review_report(call: Call, report_id: UUID, body: NewReview) -> models.Review:
    """Decide on an audit

    Whoever approved or ran the erasure may not.
    """
    report = get_report(call, report_id)
    return decisions.review(actor=call.user, report_id=report.id, **body.as_form_data())


@routes.post(f"{_REPORT}reword/", Scope.REVIEWS, gives=Review)
def reword_reason(call: Call, report_id: UUID, body: NewReason) -> models.Review:
    """Reword the reason for your decision

    You can until the certificate is issued. The decision stays.
    """
    report = get_report(call, report_id)
    return decisions.reword(actor=call.user, report_id=report.id, reason=body.reason)


@routes.post(f"{_REPORT}faces/", Scope.REVIEWS, gives=Reconstructions, has_key=False)
def view_reconstructions(call: Call, report_id: UUID) -> Reconstructions:
    """See the pictures that the audit drew

    Each viewing goes on the ledger.
    """
    report = get_report(call, report_id)
    drawn, grids = reconstructions.read(report), reconstructions.read_grids(report)
    if drawn or grids:
        report.case.log(Action.FACES_VIEWED, call.user, shown="reconstructions")
    rows = {label: _encoded(dict(grid)) for label, grid in grids.items()}
    return Reconstructions.model_validate(_encoded(drawn) | {"grids": rows})


def _encoded(pictures: dict[str, bytes]) -> dict[str, object]:
    return {when: base64.b64encode(png).decode() for when, png in pictures.items()}


@routes.post(f"{_REPORT}exports/", Scope.HANDLE_REQUESTS, gives=Export, status=201)
def grant_export(call: Call, report_id: UUID, body: _NewExport) -> models.AuditExport:
    """Let an outside auditor repeat an audit

    Once they have downloaded it, nobody gets a certificate until it is confirmed deleted.
    """
    report, given = (
        get_report(call, report_id),
        answers_of(NewExportForm({"days": body.days} | body.as_form_data())),
    )
    return exports.grant(actor=call.user, report=report, **given)


@routes.post(f"{_EXPORT}download/", Scope.REVIEWS, gives="application/zip", has_key=False)
def download_export(call: Call, export_id: UUID) -> HttpResponseBase:
    """Download an export that was granted to you"""
    export = get_object_or_404(models.AuditExport, id=export_id)
    pieces = exports.download(actor=call.user, export_id=export.id)
    return download(pieces, f"{export.report.case}-audit.zip", "application/zip")


@routes.post(f"{_EXPORT}withdraw/", Scope.HANDLE_REQUESTS)
def withdraw_export(call: Call, export_id: UUID) -> None:
    """Withdraw an export, so that it can no longer be downloaded"""
    exports.withdraw(actor=call.user, export=get_object_or_404(models.AuditExport, id=export_id))


@routes.post(f"{_EXPORT}deleted/", Scope.EXPORTS)
def confirm_export_deleted(call: Call, export_id: UUID) -> None:
    """Confirm that every copy of an export is deleted"""
    export = get_object_or_404(models.AuditExport, id=export_id)
    exports.confirm_deleted(actor=call.user, export=export)
