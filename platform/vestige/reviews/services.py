from uuid import UUID

from django.db.models import QuerySet

from audits.findings import POLICIES, Result
from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases import batches
from vestige.cases.models import ErasureRequest, State
from vestige.cases.states import advance, changing, record
from vestige.certificates.characters import check_printable
from vestige.errors import ConflictError, NotAllowedError
from vestige.ledger.models import Entry
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport, Review

Decision = Review.Decision
MAX_REASON_LENGTH = 600
_REWORDED = "audit.reworded"
_BY_ANOTHER = " (Reworded by another auditor.)"
_NEXT = {Decision.REJECT: State.REJECTED, Decision.AGAIN: State.AUDITING}


def cases_run_by(user: User) -> QuerySet[Entry, UUID | None]:
    """It goes by the ledger, so that a change of role changes nothing."""
    own = Entry.objects.filter(actor=user, action__in=["request.approved", "request.retried"])
    return own.values_list("case_id", flat=True)


def is_independent(user: User, case: ErasureRequest) -> bool:
    return not cases_run_by(user).filter(case_id=case.id).exists()


def is_outsider(user: User, case: ErasureRequest) -> bool:
    """Whether they had no part in it, not even as its reviewer."""
    reviewed = Entry.objects.filter(case_id=case.id, actor=user, action__startswith="audit.")
    return is_independent(user, case) and not reviewed.exists()


def failed_earlier(report: AuditReport) -> list[str]:
    """Required findings that an earlier audit of the same model failed. Nothing undoes that."""
    earlier = AuditReport.objects.filter(candidate=report.candidate_id, run__lt=report.run)
    return [
        name
        for name in POLICIES[report.content.policy]
        if any(other.content.findings[name].result is Result.FAIL for other in earlier)
    ]


def open_decisions(report: AuditReport) -> list[Review.Decision]:
    content = report.content
    if content.is_unchanged:
        return [Decision.REJECT]
    is_clean = content.result is Result.PASS and not failed_earlier(report)
    return [decision for decision in Decision if is_clean or decision != Decision.ACCEPT]


def review(*, actor: User, report_id: UUID, decision: str, reason: str = "") -> Review:
    actor.require(Duty.REVIEW)
    report, decision = AuditReport.objects.get(id=report_id), Decision(decision)
    with changing(report.case_id) as case:
        if not is_independent(actor, case):
            raise NotAllowedError("Whoever approved or ran an erasure may not review it.")
        if Review.objects.filter(report=report).exists():
            raise ConflictError("This audit has already been reviewed.")
        if report.candidate.state != ModelVersion.State.CANDIDATE:
            raise ConflictError("This attempt's model is gone. Review the next attempt instead.")
        if decision not in open_decisions(report):
            raise InputError(
                "An audit can be accepted outright only if every required finding passed, "
                "and with an exception only if the model was changed."
            )
        check_reason(case, decision, reason := reason.strip())
        decided = Review.objects.create(
            report=report, auditor=actor, decision=decision, reason=reason
        )
        if decision == Decision.REJECT:
            batches.drop(report.candidate)
        if decision in _NEXT:
            advance(case, _NEXT[decision])
        else:
            batches.accept(case)
        record(case, f"audit.{decision.value}", actor, attempt=report.attempt)
    return decided


def may_reword(user: User, review: Review) -> bool:
    """Its author may. So that no certificate waits for ever, another may once they have left."""
    has_the_say = user == review.auditor or not review.auditor.may(Duty.REVIEW)
    return has_the_say and user.may(Duty.REVIEW) and is_independent(user, review.report.case)


def check_may_reword(user: User, report: AuditReport) -> Review:
    user.require(Duty.REVIEW)
    if (decided := Review.objects.filter(report=report).first()) is None:
        raise ConflictError("This audit has not been reviewed.")
    if not may_reword(user, decided):
        raise NotAllowedError("Only the auditor who gave a reason may reword it.")
    if not decided.report.case.is_open:
        raise ConflictError("This request is closed, so the reason is final.")
    return decided


def reword(*, actor: User, report_id: UUID, reason: str) -> Review:
    """The decision stays. The old words may name the person, so they go into the request's file."""
    report = AuditReport.objects.get(id=report_id)
    with changing(report.case_id, may_be_closed=True) as case:
        decided = check_may_reword(actor, report)
        check_reason(case, decided.decision, reason := reason.strip())
        if reason == decided.reason:
            return decided
        note = decided.reason and f"It read: {decided.reason}"
        record(case, _REWORDED, actor, note=note, attempt=report.attempt)
        # The certificate prints it under the name of whoever decided.
        is_marked = actor == decided.auditor or reason.endswith(_BY_ANOTHER)
        decided.reason = reason if is_marked else f"{reason}{_BY_ANOTHER}".strip()
        decided.save(update_fields=["reason"])
    return decided


def accepted_report(case: ErasureRequest, model_id: UUID) -> AuditReport:
    report = case.reports.accepted().filter(candidate__model=model_id).first()
    if report is None:
        raise ConflictError("No auditor has accepted an erasure for this request.")
    return report


def check_reason(case: ErasureRequest, decision: str, reason: str) -> None:
    if decision != Decision.ACCEPT and not reason:
        raise InputError("Give the reason for anything but a plain acceptance.")
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Keep the reason within {MAX_REASON_LENGTH} characters.")
    check_printable(reason, "The reason")
    check_reason_names_nobody(case, reason, "The reason")


def check_reason_names_nobody(case: ErasureRequest, reason: str, what: str) -> None:
    """Nor anybody who shared the erasure, since the auditor has their requests open too."""
    for request in (case, *batches.sharing(case)):
        request.check_names_nobody(reason, what)
