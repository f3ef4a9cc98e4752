"""What a statement says of each erased model, from its accepted report."""

from audits.concept.report import ConceptReport
from audits.face.report import FaceReport
from vestige.certificates.doubts import is_trained_anew
from vestige.certificates.statement import ErasedGenerator, ErasedModel, ReviewOutcome
from vestige.provenance.record import Record
from vestige.reviews.models import AuditExport, AuditReport, Review
from vestige.reviews.services import failed_earlier


def review_of(report: AuditReport) -> ReviewOutcome:
    exports = AuditExport.objects.filter(report__candidate=report.candidate)
    return ReviewOutcome(
        auditor=str(report.review.auditor),
        decision="qualify" if report.review.decision == Review.Decision.QUALIFY else "accept",
        reason=report.review.reason,
        decided_at=report.review.decided_at,
        exported_to=sorted({str(export.auditor) for export in exports.exclude(downloaded_at=None)}),
    )


def of_recogniser(report: AuditReport, record: Record) -> ErasedModel:
    content, model, notes = (
        FaceReport.model_validate(report.body),
        report.candidate.model,
        _notes(report),
    )
    if model.threshold_is_measured:
        notes.append("The threshold is not the owner's: it was set by the false-match rate.")
    if model.base_sha256:
        notes.append(
            f"A base model is kept ({model.base_sha256}). It is declared that we did not train it "
            "on the person. Who was in its maker's training is unknown."
        )
    return ErasedModel(
        name=model.name,
        version=report.candidate.number,
        before_sha256=content.before_sha256,
        after_sha256=content.after_sha256,
        method=report.erasure["method"],
        attempts=report.attempt,
        audits=_audits(report),
        changed_layers=report.erasure["changed_layers"],
        metric=content.metric,
        threshold=content.threshold,
        search="1:N" if model.search == model.Search.ONE_TO_MANY else "1:1",
        verification=content.verification,
        people_to_enrol_again=len(content.must_enrol_again),
        notes=notes,
        is_trained_anew=is_trained_anew(report.candidate, record),
    )


def of_generator(report: AuditReport) -> ErasedGenerator:
    content, released = ConceptReport.model_validate(report.body), report.candidate
    assert released.parent is not None
    return ErasedGenerator(
        name=released.model.name,
        version=released.number,
        kind=content.kind,
        before_sha256=released.parent.sha256,
        after_sha256=released.sha256,
        components_before=content.before,
        components=content.after,
        method=report.erasure["method"],
        attempts=report.attempt,
        audits=_audits(report),
        judge=content.judge,
        judges_not_run=list(content.judges_not_run),
        policy=content.policy,
        findings=content.findings,
        review=review_of(report),
        notes=_notes(report),
    )


def _audits(report: AuditReport) -> int:
    return report.case.reports.filter(candidate__model=report.candidate.model).count()


def _notes(report: AuditReport) -> list[str]:
    notes = [*report.erasure["warnings"], *report.content.notes]
    if failed := failed_earlier(report):
        notes.append(f"An earlier audit of this same model failed: {', '.join(failed)}.")
    return notes
