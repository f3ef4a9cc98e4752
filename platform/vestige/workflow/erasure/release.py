"""Make a request's accepted models live. From then on, the person's data is being destroyed."""

from vestige.cases.discovery import Discovery, discover
from vestige.cases.models import Case, Lookalike, State
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.provenance.queries import record_of
from vestige.recovery import journal
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews.services import accepted_report, has_new_key
from vestige.workflow import batches, provenance
from vestige.workflow.casework.planning.planner import unplanned_holder
from vestige.workflow.erasure import attempts, training_photos
from vestige.workflow.erasure.statements import check_wording
from vestige.workflow.moves import advance
from vestige.workflow.registry import new_keys, releases
from vestige.workflow.training_sets.faces import sets_are_current


def released(lease: Lease) -> bool:
    """False if it must wait, as for a human to look at somebody like the person."""
    case = lease.case
    if any(model.is_reindexing for model in RegisteredModel.objects.recognisers()):
        lease.put_off("Waiting for templates to be made again, or migrated to a new key")
        return False
    if not sets_are_current(lease):
        return False
    lease.report("Looking for a second enrolment", 0)
    if (found := discover(case)).undecided:
        with lease.ending():
            advance(case, State.LOOKALIKE)
            case.log(Action.LOOKALIKE_FOUND)
        return False
    if holder := unplanned_holder(case):
        raise ConflictError(
            f"Since the approval, {holder} has come to be on record as perhaps holding them. "
            "Try again, and they are erased from it too."
        )
    if attempts.went_back_for_photos(lease):
        return False
    companions = {other: discover(other) for other in batches.sharing(case)}
    if any(
        theirs.undecided
        or unplanned_holder(other)
        or training_photos.has_more(other)
        or not batches.is_ready(other)
        for other, theirs in companions.items()
    ):
        with lease.ending():
            advance(case, State.ACCEPTED)
        return False
    for each in (case, *companions):
        check_wording(each)
    lease.report("Releasing the models" if case.plan.erasures else "Destroying their data", 0.1)
    with lease.fenced():
        candidates = [accepted_report(case, model).candidate for model in case.plan.model_ids]
        for each, theirs in {case: found, **companions}.items():
            _begin_destroying(each, theirs)
        for candidate in candidates:
            registry.release(candidate)
            if has_new_key(candidate):
                new_keys.begin(candidate)
            releases.offer_or_withhold(candidate, case)
        for each in (case, *companions):
            for candidate in candidates:
                _enter_erasure(each, candidate)
    for other in companions:
        journal.record(other.id)
    return True


def _enter_erasure(case: Case, released: ModelVersion) -> None:
    """Of all that is the person's, but for a record whose photos this request never had."""
    assert released.parent is not None
    entry, before = case.log(Action.MODEL_RELEASED, sha256=released.sha256), released.parent.sha256
    if before == released.sha256 and released.sharding:
        before = ""
    strands = {strand.id for strand in record_of(case.pseudonym).strands(case.pseudonym)}
    apart = Person.objects.filter(pseudonym__in=strands).exclude(id__in=case.record_ids())
    for strand in strands - set(apart.values_list("pseudonym", flat=True)):
        provenance.add_erasure(entry, strand, before, released.sha256, case.reference)


def _begin_destroying(case: Case, found: Discovery) -> None:
    verdicts = list(case.lookalikes.values_list("verdict", flat=True))
    counts = {
        "records_joined": verdicts.count(Lookalike.Verdict.SAME_PERSON),
        "records_with_misfiled_photos": verdicts.count(Lookalike.Verdict.SOME_PHOTOS),
        "records_of_others": verdicts.count(Lookalike.Verdict.SOMEONE_ELSE),
        "unfetched_photos": training_photos.count_unfetched(case),
    }
    case.search = found.search.model_copy(update=counts).model_dump(mode="json")
    case.save(update_fields=["search"])
    Person.objects.filter(id=case.record_id).update(state=Person.State.DESTROYING)
