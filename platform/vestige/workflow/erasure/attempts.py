"""An attempt on any kind of model. It ends in a candidate version, and a report to review."""

from collections.abc import Collection, Sequence
from itertools import dropwhile
from typing import Any
from uuid import uuid5

from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError, CorruptionError
from vestige.gallery import model_keys
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.kinds.base import Audit
from vestige.kinds.catalogue import kind_of
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.record import Making, Status
from vestige.registry import memberships
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.registry.services import Origin
from vestige.reviews.services import has_new_key
from vestige.workflow import batches, provenance
from vestige.workflow.erasure import training_photos
from vestige.workflow.moves import advance, go_on

_MAKINGS = {"exact": Making.REBUILD, "retrain": Making.RETRAINING}


def attempt(lease: Lease, companions: Sequence[Case]) -> None:
    cases, model = [lease.case, *companions], lease.model
    # It is the seed too, so that nobody can choose one.
    number = lease.case.jobs.filter(kind=Job.Kind.ERASE, model=model).count()
    plan = lease.case.plan.of(model.id)
    plan = plan.model_copy(update={"settings": plan.settings | lease.job.settings})
    people = " ".join(str(case.person_id) for case in cases)
    with kind_of(model).open_eraser(lease, cases) as eraser:
        checkpoint = eraser.live.checkpoints / str(uuid5(lease.job.id, people))
        made = eraser.erase_and_audit(plan, number, checkpoint)
        if companions:
            note = f"The same run erased {len(cases)} people. Each was audited without the others."
            made.record["warnings"].append(note)
        with lease.fenced():
            held = memberships.held_by(eraser.live) if made.used else {}
            if not held.keys() >= set(made.used):
                lease.put_off(
                    "Starting again, since it used somebody whom the model must not learn"
                )
            elif not batches.end_jobs_of(companions, lease.case):
                lease.put_off("Starting again, since another request has left the run")
            else:
                with lease.ending():
                    candidate = registry.add_version(
                        model, made.weights, Origin.ERASURE, eraser.live
                    )
                    made.keep(candidate)
                    if made.key is not None:
                        model_keys.keep_for_candidate(model.id, candidate.sha256, made.key)
                    for case, audit in made.audits.items():
                        _submit(case, candidate, audit, made.record, number)
                    unsure = {person for person in made.used if held[person] is Status.UNKNOWN}
                    entry = _enter_descent(candidate, plan.method, unsure)
                    provenance.add_sketches(entry, made.sketches)
    checkpoint.unlink(missing_ok=True)


def audit_again(lease: Lease) -> None:
    last = lease.case.reports.latest("created_at")
    if last.candidate.state != ModelVersion.State.CANDIDATE:
        raise ConflictError("This attempt's model is gone.")
    with kind_of(lease.model).open_eraser(lease, [lease.case]) as eraser:
        audit = eraser.audit_again(last)
    with lease.ending():
        _submit(lease.case, last.candidate, audit, last.erasure, last.attempt)


def _submit(
    case: Case, candidate: ModelVersion, audit: Audit, erasure: dict[str, Any], attempt: int
) -> None:
    saved = case.reports.create(
        attempt=attempt,
        run=case.reports.filter(candidate=candidate).count() + 1,
        candidate=candidate,
        erasure=erasure,
        body=audit.report.model_dump(mode="json"),
    )
    audit.keep(saved)
    advance(case, State.IN_REVIEW)
    result = audit.report.result
    case.log(Action.CANDIDATE_AUDITED, sha256=candidate.sha256, result=result, run=saved.run)


def _enter_descent(candidate: ModelVersion, method: str, used: Collection[str]) -> Entry:
    """`used` are the people whose photos it kept the model working on, and who may be new to it."""
    assert candidate.parent is not None
    entry = ledger.append(Action.CANDIDATE_MADE, sha256=candidate.sha256)
    making = _MAKINGS.get(method, Making.ERASURE)
    provenance.add_descent(entry, candidate.sha256, making, candidate.parent.sha256)
    if base := candidate.model.base_sha256:
        provenance.add_descent(entry, candidate.sha256, Making.BASE, base)
    if used:
        source = f"The erasure that made version {candidate.number} used their photos"
        people = Person.objects.values_list("id", "pseudonym")
        rows = {pseudonym: True for person, pseudonym in people if str(person) in used}
        provenance.add_list(entry, candidate.sha256, rows, source=source, is_own_run=True)
    return entry


def started_over(lease: Lease) -> bool:
    """If a candidate is damaged or was dropped, nothing can mend it, so the request erases anew."""
    if lease.job.kind not in (Job.Kind.AUDIT, Job.Kind.FINALISE):
        return False
    ours = ModelVersion.objects.filter(id__in=lease.case.reports.values("candidate"))
    order = lease.case.plan.model_ids
    waiting = sorted(ours.filter(state="candidate"), key=lambda each: order.index(each.model_id))
    # The later ones go too, since the models must be taken in their order.
    lost = list(dropwhile(_is_whole, waiting))
    if not (lost or batches.has_lost_candidate(lease.case)):
        return False
    with lease.ending():
        for candidate in lost:
            batches.drop(candidate)
        go_on(lease.case)
        lease.case.log(Action.CANDIDATE_DAMAGED if lost else Action.CANDIDATE_DROPPED)
    return True


def went_back_for_photos(lease: Lease) -> bool:
    """An adjustment cannot take out what was learnt from photos that it never saw."""
    if not training_photos.has_more(case := lease.case):
        return False
    with lease.ending():
        for report in case.reports.filter(candidate__state=ModelVersion.State.CANDIDATE):
            batches.drop(report.candidate)
        advance(case, State.SEALING)
        case.log(Action.TRAINING_PHOTOS_FOUND)
    return True


def _is_whole(version: ModelVersion) -> bool:
    try:
        registry.check_weights(version)
    except CorruptionError:
        return False
    has_key = model_keys.of_candidate(version.model_id, version.sha256) is not None
    return has_key or not has_new_key(version)
