from uuid import UUID

from django.db import transaction

from audits.findings import Result
from unlearning.errors import InputError
from vestige.accounts.models import Role, User
from vestige.cases.models import ErasureRequest
from vestige.cases.services import State, advance, locked
from vestige.errors import ConflictError, NotAllowedError
from vestige.gallery.identifiers import identifier_of
from vestige.ledger import services as ledger
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport, Review

Decision = Review.Decision
MAX_REASON_LENGTH = 600
# A shorter identifier, such as "7", turns up in honest sentences.
_MIN_TELLING_IDENTIFIER = 4


def open_decisions(report: AuditReport) -> list[Review.Decision]:
    content = report.content
    if content.before_sha256 == content.after_sha256:
        return [Decision.REJECT]
    if content.result is Result.PASS:
        return list(Decision)
    return [Decision.QUALIFY, Decision.REJECT]


@transaction.atomic
def review(*, actor: User, report_id: UUID, decision: Review.Decision, reason: str = "") -> Review:
    actor.require(Role.AUDITOR, "review an audit")
    report = AuditReport.objects.get(id=report_id)
    case = locked(report.case_id)
    if case.approved_by_id == actor.pk:
        raise NotAllowedError("Whoever approved a request may not review it.")
    if Review.objects.filter(report=report).exists():
        raise ConflictError("This audit has already been reviewed.")
    if report.candidate.state != ModelVersion.State.CANDIDATE:
        raise ConflictError("This attempt's model is gone. Review the next attempt instead.")
    if decision not in open_decisions(report):
        raise InputError(
            "An audit can be accepted outright only if every required finding passed, "
            "and with an exception only if the model was changed."
        )
    reason = reason.strip()
    _check_reason(case, decision, reason)

    decided = Review.objects.create(report=report, auditor=actor, decision=decision, reason=reason)
    if decision == Decision.REJECT:
        registry.reject(report.candidate)
    advance(case, State.REJECTED if decision == Decision.REJECT else State.FINALISING)
    ledger.append(f"audit.{decision.value}", actor=actor, case_id=case.id, attempt=report.attempt)
    return decided


def accepted_report(case: ErasureRequest) -> AuditReport:
    accepted = case.reports.filter(review__decision__in=[Decision.ACCEPT, Decision.QUALIFY])
    report = accepted.exclude(candidate__state=ModelVersion.State.REJECTED).first()
    if report is None:
        raise ConflictError("No auditor has accepted an erasure for this request.")
    return report


def _check_reason(case: ErasureRequest, decision: Review.Decision, reason: str) -> None:
    if decision != Decision.ACCEPT and not reason:
        raise InputError("Give the reason for an exception or a rejection.")
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Keep the reason within {MAX_REASON_LENGTH} characters.")
    identifier = identifier_of(case.person_id) or ""
    if len(identifier) >= _MIN_TELLING_IDENTIFIER and identifier.casefold() in reason.casefold():
        raise InputError("The reason outlives the person's data, so it must not name them.")
