"""Look for a person in every store: once to show that we can find them, once to find nothing."""

import json
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from django.conf import settings

from audits.findings import Finding
from audits.stores import Place, Sighting, stores_finding
from vectorstore.base import ScrubError
from vectorstore.residue import needles_from, vector_needles
from vestige.cases import file_search
from vestige.cases.models import ErasureRequest
from vestige.errors import CorruptionError
from vestige.gallery.models import Photo
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import open_store
from vestige.jobs.leases import Lease
from vestige.registry import decoders
from vestige.registry.models import ModelVersion
from vestige.registry.services import standing

# The bytes to search for are the person's data too. They stay in the vault, and go with the key.
NEEDLES = "needles"


def run_control(lease: Lease) -> None:
    """Before a deletion: note what to search for, and how much the search finds."""
    case = lease.case
    needles = _present_needles(case.person_id)
    if NEEDLES in Vault(case.person_id).names():
        needles |= _saved_needles(case.person_id)
    with lease.fenced():
        Vault(case.person_id).write(NEEDLES, json.dumps([n.hex() for n in needles]).encode())
    sightings = _scan(case)
    with lease.fenced():
        for place, sighting in sightings.items():
            case.control_scan[place] = max(len(sighting.found), case.control_scan.get(place, 0))
        case.save(update_fields=["control_scan"])


def final_scan(case: ErasureRequest) -> Finding:
    control = {Place(place): count for place, count in case.control_scan.items()}
    return stores_finding(control, _scan(case))


def _scan(case: ErasureRequest) -> dict[Place, Sighting]:
    person_id = case.person_id
    store, person = open_store(), str(person_id)
    needles = _saved_needles(person_id)
    holders = [v for v in ModelVersion.objects.all() if standing(v, person_id).may_hold_them]
    hashes = [version.sha256 for version in holders]
    hashes += [decoder.sha256 for decoder in decoders.trained_on(case.pseudonym)]
    searches: dict[Place, Callable[[], list[str]]] = {
        Place.PHOTO_RECORDS: lambda: [str(p) for p in Photo.objects.filter(person_id=person_id)],
        Place.VAULT: lambda: [name for name in Vault(person_id).names() if name != NEEDLES],
        Place.VECTORS: lambda: [
            collection
            for collection in store.collections()
            for _ in store.fetch(collection, people=[person])
        ],
        Place.VECTOR_FILES: lambda: store.files_holding(needles),
        Place.WEIGHTS: lambda: [str(version) for version in holders if version.path.exists()],
        Place.DECODERS: lambda: [p.name for p in decoders.files_that_may_hold(case.pseudonym)],
        Place.ANY_FILE: lambda: file_search.files_holding(settings.HOME.root, needles, hashes),
    }
    return {place: _attempt(search) for place, search in searches.items()}


def _attempt(search: Callable[[], list[str]]) -> Sighting:
    try:
        return Sighting(found=search())
    except ScrubError as error:
        return Sighting(obstacle=str(error))


def _saved_needles(person_id: UUID) -> set[bytes]:
    return {bytes.fromhex(needle) for needle in json.loads(Vault(person_id).read(NEEDLES))}


def _present_needles(person_id: UUID) -> set[bytes]:
    store, vault = open_store(), Vault(person_id)
    needles: set[bytes] = set()
    for collection in store.collections():
        for entry in store.fetch(collection, people=[str(person_id)]):
            needles |= vector_needles(entry.vector)
    for photo in Photo.objects.filter(person_id=person_id):
        # A damaged photo must not stand in the way of its own deletion.
        with suppress(CorruptionError):
            needles |= needles_from(vault.read(photo.vault_name))
    return needles
