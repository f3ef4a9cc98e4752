"""Release, destroy, scan and certify. A second run picks up wherever the first one stopped."""

from datetime import timedelta

from django.utils import timezone

from audits.findings import Finding, Result
from vectorstore.base import ScrubError, VectorStore
from vestige.cases import scanning
from vestige.cases.discovery import discover
from vestige.cases.models import ErasureRequest, Lookalike
from vestige.cases.services import State, advance
from vestige.certificates.issuing import issue
from vestige.gallery import vectors
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.recovery import backup_keys, journal
from vestige.registry import decoders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews.services import accepted_report

_LINK_RESTORED = "link.restored"


def finalise(lease: Lease) -> None:
    case = lease.case
    # The person's row goes in the same transaction that records a clean scan.
    if person := Person.objects.filter(id=case.person_id).first():
        if person.state != Person.State.DESTROYING and not _released(lease):
            return
        journal.record(case.id)
        if not _destroyed(lease):
            return

    lease.report("Signing the certificate", 0.8)
    journal.record(case.id)
    for request in case.with_joined():
        Vault(request.person_id).destroy()
        backup_keys.destroy_orphans(request.pseudonym)
    with lease.ending():
        ledger.append("key.destroyed", case_id=case.id)
        case.closed_at = timezone.now()
        case.joined.update(closed_at=case.closed_at)
        advance(case, State.CERTIFIED)
        issue(case)


def _released(lease: Lease) -> bool:
    """False if somebody like the person has turned up, for a human to look at first."""
    case = lease.case
    lease.report("Looking for a second enrolment", 0)
    found = discover(case)
    if found.undecided:
        with lease.ending():
            advance(case, State.LOOKALIKE)
            ledger.append("lookalike.found", case_id=case.id)
        return False
    verdicts = list(case.lookalikes.values_list("verdict", flat=True))
    counts = {
        "records_joined": verdicts.count(Lookalike.Verdict.SAME_PERSON),
        "records_with_misfiled_photos": verdicts.count(Lookalike.Verdict.SOME_PHOTOS),
        "records_of_others": verdicts.count(Lookalike.Verdict.SOMEONE_ELSE),
    }
    lease.report("Releasing the model" if case.model_id else "Destroying the person's data", 0.1)
    with lease.fenced():
        if case.model_id:
            registry.release(accepted_report(case).candidate, case_id=case.id)
            _flag_restored_links(case)
        case.search = found.search.model_copy(update=counts).model_dump(mode="json")
        case.save(update_fields=["search"])
        Person.objects.filter(id=case.person_id).update(state=Person.State.DESTROYING)
    return True


def _destroyed(lease: Lease) -> bool:
    """False if the erasure stays pending."""
    case = lease.case
    lease.report("Destroying the person's data", 0.2)
    with vectors.open_store() as store:
        scanning.run_control(lease, store)
        hindrance = _destroy(case, store)
        lease.report("Scanning the stores", 0.5)
        finding = scanning.final_scan(case, store)
    if finding.result is Result.PASS:
        with lease.fenced():
            Person.objects.filter(id=case.person_id).delete()
            case.lookalikes.all().delete()
            _record(case, finding)
        return True
    with lease.ending():
        tomorrow = timezone.localdate() + timedelta(days=1)
        case.pending_until = max(scanning.snapshots_expire(case) or tomorrow, tomorrow)
        if hindrance not in finding.summary:
            finding = finding.model_copy(update={"summary": f"{finding.summary} {hindrance}"})
        _record(case, finding)
        advance(case, State.PENDING)
    return False


def _flag_restored_links(case: ErasureRequest) -> None:
    """Retraining undoes what earlier erasures did to cut the link to old templates."""
    if case.plan.method != "retrain":
        return
    flagged = Entry.objects.filter(action=_LINK_RESTORED).values("case_id")
    earlier = ErasureRequest.objects.filter(model=case.model, state=State.CERTIFIED)
    for other in earlier.exclude(id__in=flagged):
        if accepted_report(other).content.findings["unlinked"].result is Result.PASS:
            ledger.append(_LINK_RESTORED, case_id=other.id, by=case.reference)


def _destroy(case: ErasureRequest, store: VectorStore) -> str:
    """Returns what hindered the scrubbing, if anything. The scan decides whether that matters."""
    decoders.destroy_those_of(case)
    if case.model:
        registry.destroy_retired_weights(case.model)
        for version in case.model.versions.filter(state=ModelVersion.State.SUPERSEDED):
            store.drop(vectors.version_collection(version.id))
    backup_keys.destroy_retired()
    for request in case.with_joined():
        vectors.forget(store, request.person_id)
    Photo.objects.filter(person_id=case.person_id).delete()
    Vault(case.person_id).delete_files(keeping=[scanning.NEEDLES])
    try:
        store.scrub()
    except ScrubError as error:
        return str(error)
    return ""


def _record(case: ErasureRequest, finding: Finding) -> None:
    case.stores_finding = finding.model_dump(mode="json")
    case.save(update_fields=["stores_finding", "clean_since"])
    ledger.append("stores.scanned", case_id=case.id, result=finding.result)
