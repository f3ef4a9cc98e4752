"""What an attempt on any kind of model ends with: a candidate version, and a report to review."""

from collections.abc import Collection
from typing import Any

from audits.concept.report import ConceptReport
from audits.face.report import FaceReport
from vestige.cases.changes import record
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError, CorruptionError
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport
from vestige.workflow import batches, provenance
from vestige.workflow.moves import advance, go_on


def attempt_number(lease: Lease) -> int:
    """It is the attempt's seed too, so that nobody can choose one."""
    return lease.case.jobs.filter(kind=Job.Kind.ERASE, model=lease.model).count()


def enter_descent(candidate: ModelVersion, method: str, used: Collection[str] = ()) -> None:
    """`used` are those whose photos it kept the model working on, and who may be new to it.

    Call it last in its transaction, since the ledger's lock is held from here to the commit.
    """
    assert candidate.parent is not None
    entry = ledger.append("candidate.made", sha256=candidate.sha256)
    making = Making.RETRAINING if method == "retrain" else Making.ERASURE
    provenance.add_descent(entry, candidate.sha256, making, candidate.parent.sha256)
    if base := candidate.model.base_sha256:
        provenance.add_descent(entry, candidate.sha256, Making.BASE, base)
    if used:
        source = f"The erasure that made version {candidate.number} used their photos"
        rows = dict.fromkeys(used, True)
        provenance.add_list(entry, candidate.sha256, rows, source=source, is_own_run=True)


def started_over(lease: Lease) -> bool:
    """If a candidate is damaged or was dropped, nothing can mend it, so the request erases anew."""
    if lease.job.kind not in (Job.Kind.AUDIT, Job.Kind.FINALISE):
        return False
    ours = ModelVersion.objects.filter(id__in=lease.case.reports.values("candidate"))
    waiting = list(ours.filter(state=ModelVersion.State.CANDIDATE))
    is_whole = all(map(_is_whole, waiting))
    is_dropped = batches.has_lost_candidate(lease.case)
    if is_whole and not is_dropped:
        return False
    with lease.ending():
        # All of them, since the models must be taken in their order.
        for candidate in waiting:
            batches.drop(candidate)
        go_on(lease.case)
        record(lease.case, "candidate.dropped" if is_dropped else "candidate.damaged")
    return True


def _is_whole(version: ModelVersion) -> bool:
    try:
        registry.check_weights(version)
    except CorruptionError:
        return False
    return True


def last_report(case: Case) -> AuditReport:
    last = case.reports.latest("created_at")
    if last.candidate.state != ModelVersion.State.CANDIDATE:
        raise ConflictError("This attempt's model is gone.")
    return last


def submit(
    case: Case,
    candidate: ModelVersion,
    report: FaceReport | ConceptReport,
    erasure: dict[str, Any],
    *,
    attempt: int,
) -> AuditReport:
    """The report outlives the case, so `erasure` must hold nothing personal."""
    saved = AuditReport.objects.create(
        case=case,
        attempt=attempt,
        run=case.reports.filter(candidate=candidate).count() + 1,
        candidate=candidate,
        erasure=erasure,
        body=report.model_dump(mode="json"),
    )
    advance(case, State.IN_REVIEW)
    record(case, "candidate.audited", sha256=candidate.sha256, result=report.result, run=saved.run)
    return saved
