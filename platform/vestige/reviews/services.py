from uuid import UUID

from django.db.models import QuerySet

from audits.findings import Result, required_by
from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditExport, AuditReport, Review

Decision = Review.Decision
MAX_REASON_LENGTH = 600


def cases_run_by(user: User) -> QuerySet[Entry, UUID | None]:
    """It goes by the ledger, so that a change of role changes nothing."""
    own = Entry.objects.filter(
        actor=user, action__in=[Action.REQUEST_APPROVED, Action.REQUEST_RETRIED]
    )
    return own.values_list("case_id", flat=True)


def is_independent(user: User, case: Case) -> bool:
    return not cases_run_by(user).filter(case_id=case.id).exists()


def is_outsider(user: User, case: Case) -> bool:
    """Whether they had no part in it, not even as its reviewer."""
    reviewed = Entry.objects.filter(case_id=case.id, actor=user, action__startswith="audit.")
    return is_independent(user, case) and not reviewed.exists()


def has_repeated(user: User, case: Case) -> bool:
    """Whether they have downloaded an export of each erased model that was accepted."""
    theirs = AuditExport.objects.filter(auditor=user, report__case=case).exclude(downloaded_at=None)
    unseen = case.reports.accepted().exclude(candidate__in=theirs.values("report__candidate"))
    return not unseen.exists()


def failed_earlier(report: AuditReport) -> list[str]:
    """Required findings that an earlier audit of the same model failed. Nothing undoes that."""
    earlier = AuditReport.objects.filter(candidate=report.candidate_id, run__lt=report.run)
    return [
        name
        for name in required_by(report.content.policy, report.content.findings)
        if any(other.content.findings[name].result is Result.FAIL for other in earlier)
    ]


def rejections_before(report: AuditReport) -> QuerySet[Review]:
    """Of this request's earlier attempts on the same model."""
    return Review.objects.filter(
        decision=Decision.REJECT,
        report__case=report.case_id,
        report__candidate__model=report.candidate.model_id,
        report__created_at__lt=report.created_at,
    ).order_by("decided_at")


def open_decisions(report: AuditReport) -> list[Review.Decision]:
    content = report.content
    # An exact erasure has nothing to change if their shard was since trained without them.
    is_shown = "exact" in content.findings and content.findings["exact"].result is Result.PASS
    if content.is_unchanged and not is_shown:
        return [Decision.REJECT]
    is_clean = content.result is Result.PASS and not failed_earlier(report)
    return [decision for decision in Decision if is_clean or decision != Decision.ACCEPT]


def accepted_report(case: Case, model_id: UUID) -> AuditReport:
    report = case.reports.accepted().filter(candidate__model=model_id).first()
    if report is None:
        raise ConflictError("No auditor has accepted an erasure for this request.")
    return report


def has_new_key(candidate: ModelVersion) -> bool:
    return AuditReport.objects.filter(candidate=candidate, erasure__has_new_key=True).exists()
