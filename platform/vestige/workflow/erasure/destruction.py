"""Destroy the person's data, search for it, and then destroy their keys."""

from datetime import timedelta

from django.utils import timezone

from audits.findings import Finding, Result
from vectorstore.base import VectorStore
from vestige.cases.models import Case, State
from vestige.connectors.notes import Notes
from vestige.gallery import vectors
from vestige.gallery.models import Person, Photo
from vestige.intake import uploads
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.recovery import backup_keys, journal
from vestige.registry import services as registry
from vestige.registry import work_folders
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews import decoders
from vestige.training_sets.index import Index
from vestige.workflow.casework.arrival.submissions import destroy_stray_evidence
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.systems import connector_tasks, tasks
from vestige.workflow.erasure import file_scans, scan_queue, scans
from vestige.workflow.moves import advance
from vestige.workflow.registry import conversions, new_keys
from vestige.workflow.training_sets import training_files


def destroyed(lease: Lease) -> bool:
    """False if the erasure stays pending, or waits for the next scan."""
    case = lease.case
    lease.report("Destroying the person's data", 0.2)
    with lease.fenced():
        tasks.add_standing(case)
    connector_tasks.look_again(case)
    new_keys.destroy_spent()
    with scan_queue.turn(lease) as turn:
        if turn is None:
            return False
        with vectors.open_store() as store:
            sought = turn.each(lambda each: _before(each, store))
            control = file_scans.control(store, sought.values())
            turn.each(lambda each: scans.run_control(each, store, control.of(sought[each])))
            began = timezone.now()
            turn.each(lambda each: connector_tasks.look_in_sets(each.case, began))
            turn.each(lambda each: _destroy(each.case, store))
            _destroy_leavings(store)
            lease.report("Scanning the stores", 0.5)
            sought = turn.each(lambda each: scans.sought(each.case, store))
            files = file_scans.after_scrubbing(store, sought.values())
            return turn.each(lambda each: _judged(each, store, files.of(sought[each])))[lease]


def is_still_gone(lease: Lease) -> bool:
    """For a signature that does not follow its scan at once, since a set may have changed."""
    case, scan = (
        lease.case,
        Entry.objects.filter(case_id=lease.case.id, action=Action.STORES_SCANNED),
    )
    connector_tasks.look_in_sets(case, max(entry.at for entry in scan) if scan else timezone.now())
    with vectors.open_store() as store:
        _forget_in_sets(case, store)
    if not case.tasks.filter(done_at=None).exists():
        return True
    with lease.ending():
        # One may have been done since that look, and its call for a scan must not be lost.
        Case.objects.locked(case.id)
        is_waiting = case.tasks.filter(done_at=None).exists()
        case.pending_until = timezone.localdate() + timedelta(days=is_waiting)
        case.save(update_fields=["pending_until"])
        advance(case, State.PENDING)
    return False


def _before(lease: Lease, store: VectorStore) -> file_scans.Sought:
    with lease.fenced():
        # Whatever is confirmed from here on sets it again, since the scan may miss that.
        Case.objects.filter(id=lease.case.id).update(pending_until=None)
        scans.note_needles(lease.case, store, lease.case.record_id)
    return scans.sought(lease.case, store)


def _judged(lease: Lease, store: VectorStore, files: file_scans.Seen) -> bool:
    case = lease.case
    finding = scans.final_scan(case, store, files.sightings)
    if finding.result is Result.PASS:
        with lease.fenced():
            Person.objects.filter(id=case.record_id).delete()
            case.lookalikes.all().delete()
            _record(case, finding)
            if case.plan.erasures:
                # The version that it released may be without somebody else who waits.
                Case.objects.exclude(id=case.id).rescan_soon()
        return True
    if files.hindrance not in finding.summary:
        finding = finding.model_copy(update={"summary": f"{finding.summary} {files.hindrance}"})
    with lease.ending():
        known_end = scans.known_end(case)
        tomorrow = timezone.localdate() + timedelta(days=1)
        until = max(known_end or tomorrow, tomorrow)
        case.pending_until = Case.objects.locked(case.id).pending_until or until
        _record(case, finding)
        advance(case, State.PENDING)
        # Without a date, the interim statement tells them before the deadline.
        if known_end and not case.notices.filter(kind=Kind.PENDING).exists():
            wording = outcomes.wording_for(case, Kind.PENDING)
            notify(case, Kind.PENDING, until=until, **wording)
    # The runner journals only the request whose job took the scan.
    journal.record(case.id)
    return False


def destroy_keys(lease: Lease) -> None:
    case = lease.case
    for each in case.with_joined():
        each.vault.destroy()
        backup_keys.destroy_orphans(each.pseudonym)
    for owner in (*case.with_joined(), *case.tasks.all()):
        Notes(owner.pk).destroy()
    with lease.fenced():
        if not Entry.objects.filter(case_id=case.id, action=Action.KEY_DESTROYED).exists():
            case.log(Action.KEY_DESTROYED)


def _destroy_leavings(store: VectorStore) -> None:
    """All that may hold anybody, and that is no longer needed."""
    for model in RegisteredModel.objects.all():
        conversions.drop_barred(model)
        registry.destroy_retired_weights(model)
    work_folders.clear_abandoned()
    superseded = ModelVersion.objects.filter(state=ModelVersion.State.SUPERSEDED)
    for name in {vectors.version_collection(v.id) for v in superseded} & set(store.collections()):
        store.drop(name)
    backup_keys.destroy_retired()
    uploads.destroy_spent(remarks_too=True)
    destroy_stray_evidence()


def _destroy(case: Case, store: VectorStore) -> None:
    decoders.destroy_those_of(case)
    for each in case.of_the_person():
        each.evidence.destroy()
    for record_id in case.record_ids():
        vectors.forget(store, record_id)
    _forget_in_sets(case, store)
    Photo.objects.filter(person_id=case.record_id).delete()
    case.vault.delete_files(keeping=[scans.NEEDLES])


def _forget_in_sets(case: Case, store: VectorStore) -> None:
    """Until its task is done, a set's index says which files are theirs."""
    for index in Index.all(store):
        if not case.tasks.filter(system=index.training_set.name, done_at=None).exists():
            training_files.forget(case, index)


def _record(case: Case, finding: Finding) -> None:
    case.stores_finding = finding.model_dump(mode="json")
    case.save(update_fields=["stores_finding", "clean_since", "pending_until"])
    case.log(Action.STORES_SCANNED, result=finding.result)
