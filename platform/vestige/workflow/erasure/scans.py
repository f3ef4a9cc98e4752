"""Look for a person in every store: once to show that we can find them, once to find nothing."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from audits.findings import Finding, Result
from audits.stores import Place, Sighting, stores_finding
from vectorstore.base import Entry, ScrubError, VectorStore
from vectorstore.residue import needles_from, vector_needles
from vestige.cases.deadlines import worded
from vestige.cases.holders import Holders
from vestige.cases.models import Case, Lookalike
from vestige.cases.plan import Plan
from vestige.connectors.notes import Notes
from vestige.core import file_storage
from vestige.core.errors import CorruptionError
from vestige.gallery import descriptions
from vestige.gallery.models import Photo
from vestige.gallery.vault import Vault
from vestige.intake import uploads
from vestige.jobs.leases import Lease
from vestige.recovery import backup_keys
from vestige.registry import shards, work_folders
from vestige.registry.models import ModelVersion
from vestige.registry.shards import Sharding
from vestige.reviews import decoders
from vestige.reviews.models import AuditExport
from vestige.training_sets import sets
from vestige.training_sets.index import Index
from vestige.workflow.erasure.file_scans import Seen, Sought
from vestige.workflow.registry import new_keys
from vestige.workflow.training_sets import training_files

# The bytes to search for are the person's data too. They stay in the vault, and go with the key.
NEEDLES = "needles"
_ELSEWHERE = (Place.DEPLOYMENTS, Place.OUTSIDE_SYSTEMS, Place.EXPORTS)
_UNDECLARED = (
    "The database archives or streams its log, which holds the vectors. "
    "Set VESTIGE_SNAPSHOT_DAYS to how long those copies are kept."
)


def run_control(lease: Lease, store: VectorStore, files: Seen | None = None) -> None:
    """Before a deletion: note how much the search finds."""
    case = lease.case
    sightings = _looked_up(case, store)
    if files:
        sightings |= files.sightings
    else:
        # Vectors count only when the files were searched for them at the same time.
        del sightings[Place.VECTORS]
    with lease.fenced():
        for place, sighting in sightings.items():
            case.control_scan[place] = max(len(sighting.found), case.control_scan.get(place, 0))
        case.save(update_fields=["control_scan"])


def sought(case: Case, store: VectorStore) -> Sought:
    needles = _saved_needles(case.record_id) - _needles_of_others(case, store)
    return Sought(needles, _hashes(case, Holders(case)))


def note_needles(
    case: Case, store: VectorStore, person_id: UUID, only: Sequence[Photo] | None = None
) -> None:
    """Add the bytes of a record, or of `only` some of its photos, to what the scans look for."""
    vault, name = Vault(person_id), str(person_id)
    photos = list(Photo.objects.filter(person_id=person_id)) if only is None else only
    items, needles = {str(photo.id) for photo in photos}, _saved_needles(case.record_id)
    for collection in store.collections():
        for entry in store.fetch(collection, people=[name]):
            if only is None or entry.item.partition(" ")[0] in items:
                needles |= vector_needles(entry.vector)
    for photo in photos:
        # A damaged photo must not stand in the way of its own deletion.
        with suppress(CorruptionError):
            needles |= needles_from(vault.read(photo.vault_name))
    if only is None:
        for template in descriptions.templates(descriptions.of_person(person_id)).values():
            needles |= vector_needles(template)
        for index in Index.all(store):
            needles |= _needles_in(training_files.entries(case, index))
    case.vault.write(NEEDLES, json.dumps([n.hex() for n in needles]).encode())


def final_scan(case: Case, store: VectorStore, files: Mapping[Place, Sighting]) -> Finding:
    """Also sets the case's `clean_since`, from which snapshots hold nothing of the person."""
    control = {Place(place): count for place, count in case.control_scan.items()}
    scan = {**_looked_up(case, store), **files, Place.SNAPSHOTS: Sighting()}
    hosted = settings.HOSTED_DATABASE_DAYS
    judged = partial(stores_finding, control, expected=_expected(case.plan), hosted_days=hosted)
    # Only what lies here gets into a snapshot.
    is_clean = judged(scan | dict.fromkeys(_ELSEWHERE, Sighting())).result is Result.PASS
    case.clean_since = (case.clean_since or timezone.localdate()) if is_clean else None
    if _snapshot_days() is None and store.has_copies_elsewhere():
        scan[Place.SNAPSHOTS] = Sighting(obstacle=_UNDECLARED)
    elif (end := _snapshots_expire(case)) and end > timezone.localdate():
        scan[Place.SNAPSHOTS] = Sighting(found=[f"kept until {worded(end)}"])
    return judged(scan)


def _expected(plan: Plan) -> list[Place]:
    """Where the control must have found them."""
    if not plan.has_record:
        return [Place.REQUEST_FILES, Place.WEIGHTS]
    return [*[Place.PHOTO_RECORDS] * bool(plan.photo_count), Place.VAULT]


def known_end(case: Case) -> date | None:
    """The day from which no snapshot, no held version and no unreplaced model stands in the way."""
    versions = Holders(case).versions
    held = [v.held_until + timedelta(days=1) for v in versions if v.is_held and v.held_until]
    is_unreplaced = any(version.state == "live" for version in versions)
    held += [case.replace_by] if case.replace_by and is_unreplaced else []
    ends = [end for end in (*held, _snapshots_expire(case)) if end and end > timezone.localdate()]
    return max(ends, default=None)


def _snapshots_expire(case: Case) -> date | None:
    """The first day on which none from before the clean scan is left."""
    if not ((days := _snapshot_days()) and case.clean_since):
        return None
    return case.clean_since + timedelta(days=days + 1)


def _snapshot_days() -> int | None:
    declared = (settings.SNAPSHOT_DAYS, settings.HOSTED_DATABASE_DAYS)
    return max((days for days in declared if days is not None), default=None)


def _needles_in(entries: Iterable[Entry]) -> set[bytes]:
    return {needle for entry in entries for needle in vector_needles(entry.vector)}


def _needles_of_others(case: Case, store: VectorStore) -> set[bytes]:
    """A photo in both records may be the other person's, if a human who saw it said so."""
    needles: set[bytes] = set()
    for index in Index.all(store):
        tasks = case.tasks.filter(system=index.training_set.name)
        was_disputed = any(Notes(task.id).rulings() for task in tasks)
        others = training_files.entries_of_others(case, index, was_disputed=was_disputed)
        needles |= _needles_in(others)
    for decision in case.lookalikes.exclude(verdict=Lookalike.Verdict.SAME_PERSON):
        for photo, description in descriptions.of_person(decision.person_id).items():
            if str(photo.id) in set(decision.photos) - set(decision.ticked):
                needles |= descriptions.needles_of(description)
    return needles


def _hashes(case: Case, holders: Holders) -> list[str]:
    return holders.hashes + [decoder.sha256 for decoder in decoders.trained_on(case.pseudonym)]


def _looked_up(case: Case, store: VectorStore) -> dict[Place, Sighting]:
    people, holders = case.record_ids(), Holders(case)
    versions, hashes = holders.versions, _hashes(case, holders)
    searches: dict[Place, Callable[[], list[str]]] = {
        Place.PHOTO_RECORDS: lambda: [str(p) for p in Photo.objects.filter(person_id__in=people)],
        Place.VAULT: lambda: [
            n for person in people for n in Vault(person).names() if n != NEEDLES
        ],
        Place.REQUEST_FILES: lambda: [
            name for each in case.of_the_person() for name in each.evidence.remains()
        ],
        Place.UPLOADS: lambda: uploads.held({r.pseudonym for r in case.with_joined()}),
        Place.VECTORS: lambda: [
            collection
            for collection in store.collections()
            for _ in store.fetch(collection, people=list(map(str, people)))
        ],
        Place.TRAINING_SETS: lambda: _in_training_sets(case, store),
        Place.WEIGHTS: lambda: [
            *holders.kept_here,
            *(str(v) for v in versions if file_storage.has_key(v.path) and not v.path.exists()),
            *(
                f"a build of {v}"
                for v in versions
                for path in map(v.build_path, v.builds)
                if path.exists() or file_storage.has_key(path)
            ),
            *(str(v) for v in versions if not v.path.exists() and any(v.checkpoints.glob("*"))),
            *work_folders.that_may_hold(versions),
            *(name for v in versions for name in file_storage.unfinished_uploads(v.model.folder)),
        ],
        Place.SHARDS: lambda: _in_shards(case, holders),
        Place.DECODERS: lambda: [p.name for p in decoders.files_that_may_hold(case.pseudonym)],
        Place.BACKUP_KEYS: lambda: [h[:12] for h in hashes if backup_keys.key_of(h)],
        Place.NEW_KEYS: lambda: new_keys.not_destroyed(case),
        Place.DEPLOYMENTS: lambda: list(map(str, holders.deployments)),
        Place.OUTSIDE_SYSTEMS: lambda: [task.system for task in case.tasks.filter(done_at=None)],
        Place.EXPORTS: lambda: [str(export) for export in AuditExport.objects.at_large()],
    }
    return {place: _attempt(search) for place, search in searches.items()}


def _in_shards(case: Case, holders: Holders) -> list[str]:
    """A model that an exception keeps as it is keeps its shards too."""
    exempt = ModelVersion.objects.exclude(model__in=holders.models).exclude(sharding=None)
    kept = {s.id for each in filter(None, map(Sharding.of, exempt)) for s in each.shards.values()}
    return list(shards.listing(holders.record.labels(case.pseudonym), kept))


def _in_training_sets(case: Case, store: VectorStore) -> list[str]:
    """The set's name, once for each file."""
    for each in sets.unready():
        raise ScrubError(f"The training set {each} is not yet indexed.")
    return [
        index.training_set.name
        for index in Index.all(store)
        for _ in index.with_claims(case.pseudonyms()) + training_files.ticked(case, index)
    ]


def _attempt(search: Callable[[], list[str]]) -> Sighting:
    try:
        return Sighting(found=search())
    except ScrubError as error:
        return Sighting(obstacle=str(error))


def _saved_needles(person_id: UUID) -> set[bytes]:
    vault = Vault(person_id)
    saved = json.loads(vault.read(NEEDLES)) if NEEDLES in vault.names() else []
    return set(map(bytes.fromhex, saved))
