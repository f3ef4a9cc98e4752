"""An auditor's decision on a report, and its reason."""

from uuid import UUID

from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, State
from vestige.certificates.characters import check_printable
from vestige.core.errors import ConflictError, InputError, NotAllowedError
from vestige.ledger.actions import Action
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport, Review
from vestige.reviews.services import MAX_REASON_LENGTH, Decision, is_independent, open_decisions
from vestige.workflow import batches
from vestige.workflow.moves import advance, changing

_BY_ANOTHER = " (Reworded by another auditor.)"


_NEXT = {Decision.REJECT: State.REJECTED, Decision.AGAIN: State.AUDITING}


def review(*, actor: User, report_id: UUID, decision: str, reason: str = "") -> Review:
    actor.require(Duty.REVIEW)
    report, decision = AuditReport.objects.get(id=report_id), Decision(decision)
    with changing(report.case_id) as case:
        if not is_independent(actor, case):
            raise NotAllowedError("Whoever approved or ran an erasure may not review it.")
        if first := Review.objects.filter(report=report).first():
            raise ConflictError(f"This audit has already been reviewed, by {first.auditor}.")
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
        if decision == Decision.REJECT and _has_lookalikes(report):
            advance(case, State.LOOKALIKE)
        elif decision in _NEXT:
            advance(case, _NEXT[decision])
        else:
            batches.accept(case)
        case.log(Action(f"audit.{decision.value}"), actor, attempt=report.attempt)
    return decided


def _has_lookalikes(report: AuditReport) -> bool:
    """An officer must rule on them, or the next attempt would end as this one did."""
    finding = report.content.findings.get("exact")
    figure = finding.figures.get("lookalikes") if finding else None
    return bool(figure and figure.value)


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
        case.log(Action.AUDIT_REWORDED, actor, note=note, attempt=report.attempt)
        # The certificate prints it under the name of whoever decided.
        is_marked = actor == decided.auditor or reason.endswith(_BY_ANOTHER)
        decided.reason = reason if is_marked else f"{reason}{_BY_ANOTHER}".strip()
        decided.save(update_fields=["reason"])
    return decided


def check_reason(case: Case, decision: str, reason: str) -> None:
    if decision != Decision.ACCEPT and not reason:
        raise InputError("Give the reason for anything but a plain acceptance.")
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Keep the reason within {MAX_REASON_LENGTH} characters.")
    check_printable(reason, "The reason")
    check_reason_names_nobody(case, reason, "The reason")


def check_reason_names_nobody(case: Case, reason: str, what: str) -> None:
    """Nor anybody who shared the erasure, since the auditor has their requests open too."""
    for each in (case, *batches.sharing(case)):
        each.check_names_nobody(reason, what)
