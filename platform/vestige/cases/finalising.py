"""Release, destroy, scan and certify. A second run picks up wherever the first one stopped."""

import logging

from django.utils import timezone

from audits.findings import Finding, Result
from vectorstore.base import ScrubError
from vestige.cases import scanning
from vestige.cases.models import ErasureRequest
from vestige.cases.services import State, advance
from vestige.certificates.issuing import issue
from vestige.gallery import vectors
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.registry import decoders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.reviews.services import accepted_report

logger = logging.getLogger(__name__)

_LINK_RESTORED = "link.restored"


def finalise(lease: Lease) -> None:
    case = lease.case
    # The person's row goes in the same transaction that records a clean scan.
    if Person.objects.filter(id=case.person_id).exists():
        if case.model_id:
            lease.report("Releasing the model", 0)
            with lease.fenced():
                registry.release(accepted_report(case).candidate, case_id=case.id)
                _flag_restored_links(case)
        lease.report("Destroying the person's data", 0.2)
        with lease.fenced():
            Person.objects.filter(id=case.person_id).update(state=Person.State.DESTROYING)
        scanning.run_control(lease)
        _destroy(case)

        lease.report("Scanning the stores", 0.5)
        finding = scanning.final_scan(case)
        if finding.result is not Result.PASS:
            with lease.ending():
                _record(case, finding)
                advance(case, State.PENDING)
            return
        with lease.fenced():
            Person.objects.filter(id=case.person_id).delete()
            _record(case, finding)

    lease.report("Signing the certificate", 0.8)
    Vault(case.person_id).destroy()
    with lease.ending():
        ledger.append("key.destroyed", case_id=case.id)
        case.closed_at = timezone.now()
        advance(case, State.CERTIFIED)
        issue(case)


def _flag_restored_links(case: ErasureRequest) -> None:
    """Retraining undoes what earlier erasures did to cut the link to old templates."""
    if case.plan.method != "retrain":
        return
    flagged = Entry.objects.filter(action=_LINK_RESTORED).values("case_id")
    earlier = ErasureRequest.objects.filter(model=case.model, state=State.CERTIFIED)
    for other in earlier.exclude(id__in=flagged):
        if accepted_report(other).content.findings["unlinked"].result is Result.PASS:
            ledger.append(_LINK_RESTORED, case_id=other.id, by=case.reference)


def _destroy(case: ErasureRequest) -> None:
    store = vectors.open_store()
    decoders.destroy_those_of(case)
    if case.model:
        registry.destroy_retired_weights(case.model)
        for version in case.model.versions.filter(state=ModelVersion.State.SUPERSEDED):
            store.drop(vectors.version_collection(version.id))
    for collection in store.collections():
        store.remove(collection, str(case.person_id))
    try:
        store.scrub()
    except ScrubError as error:
        # The scan decides whether that left anything behind.
        logger.warning("%s", error)
    Photo.objects.filter(person_id=case.person_id).delete()
    Vault(case.person_id).delete_files(keeping=[scanning.NEEDLES])


def _record(case: ErasureRequest, finding: Finding) -> None:
    case.stores_finding = finding.model_dump(mode="json")
    case.save(update_fields=["stores_finding"])
    ledger.append("stores.scanned", case_id=case.id, result=finding.result)
