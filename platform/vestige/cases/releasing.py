"""Make a request's accepted models live. From then on, the person's data is being destroyed."""

from vestige.cases import batches
from vestige.cases.discovery import Discovery, discover
from vestige.cases.models import ErasureRequest, Lookalike, State
from vestige.cases.states import advance, record
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.recovery import journal
from vestige.registry import deployments, lineage
from vestige.registry import services as registry
from vestige.reviews.services import accepted_report


def released(lease: Lease) -> bool:
    """False if a human must first look at somebody like the person, or like a companion."""
    case = lease.case
    lease.report("Looking for a second enrolment", 0)
    if (found := discover(case)).undecided:
        with lease.ending():
            advance(case, State.LOOKALIKE)
            record(case, "lookalike.found")
        return False
    companions = {other: discover(other) for other in batches.sharing(case)}
    if not all(batches.is_ready(other) and not f.undecided for other, f in companions.items()):
        with lease.ending():
            advance(case, State.ACCEPTED)
        return False
    lease.report(
        "Releasing the model" if case.plan.model_ids else "Destroying the person's data", 0.1
    )
    with lease.fenced():
        for model_id in case.plan.model_ids:
            candidate = accepted_report(case, model_id).candidate
            registry.release(candidate, case_id=case.id)
            deployments.tell_of_release(case, candidate)
        if case.model and case.plan.method == "retrain":
            lineage.flag_restored_links(case.model, by=case.reference)
        _begin_destroying(case, found)
        for other, theirs in companions.items():
            record(other, "model.released", sha256=candidate.sha256)
            _begin_destroying(other, theirs)
    for other in companions:
        journal.record(other.id)
    return True


def _begin_destroying(case: ErasureRequest, found: Discovery) -> None:
    verdicts = list(case.lookalikes.values_list("verdict", flat=True))
    counts = {
        "records_joined": verdicts.count(Lookalike.Verdict.SAME_PERSON),
        "records_with_misfiled_photos": verdicts.count(Lookalike.Verdict.SOME_PHOTOS),
        "records_of_others": verdicts.count(Lookalike.Verdict.SOMEONE_ELSE),
    }
    case.search = found.search.model_copy(update=counts).model_dump(mode="json")
    case.save(update_fields=["search"])
    Person.objects.filter(id=case.record_id).update(state=Person.State.DESTROYING)
