"""Delete the person's live templates at once, keeping a sealed copy for the audit."""

import json
from contextlib import suppress

from unlearning.face.people import Use
from vectorstore.base import VectorStore
from vestige.cases.models import Case, Lookalike
from vestige.core.errors import CorruptionError
from vestige.gallery import descriptions, vectors
from vestige.gallery.identifiers import identifier_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.jobs.leases import Lease
from vestige.reviews import decoders
from vestige.workflow.erasure import scans


def delete(lease: Lease, store: VectorStore) -> None:
    case, vault = lease.case, lease.case.vault
    if case.plan.has_record:
        lease.report("Deleting live templates", 0.5)
    own = descriptions.of_person(case.record_id)
    if case.plan.has_record and identifier_of(case.record_id) is None:
        # A restore has lost their files, and the scan needs one to show that it would find them.
        store_identifier(case.record_id, case.file.details().identifier)
    for model_id, template in descriptions.templates(
        own, descriptions.given(case.record_id)
    ).items():
        if (name := vectors.templates_collection(model_id)) not in vault.names():
            with lease.fenced():
                vault.write(name, json.dumps(template.tolist()).encode())
    absorb(lease, store)
    people = list(map(str, case.record_ids()))
    for collection in filter(vectors.is_templates, store.collections()):
        store.remove(collection, str(case.record_id))
        if store.fetch(collection, people=people):
            raise CorruptionError("The vector store kept a template that it was told to delete.")


def absorb(lease: Lease, store: VectorStore) -> None:
    """Move into their record whatever of theirs was found in others."""
    case = lease.case
    in_gallery = case.lookalikes.filter(training_set="")
    for decision in in_gallery.exclude(verdict=Lookalike.Verdict.SOMEONE_ELSE):
        with lease.fenced():
            people = Person.objects.select_for_update()
            if other := people.filter(id=decision.person_id).first():
                _take(case, store, people.get(id=case.record_id), other, decision)
        # Only once the rows have moved for good.
        if decision.is_whole:
            Vault(decision.person_id).destroy()
        else:
            with lease.fenced():
                if Person.objects.select_for_update().filter(id=decision.person_id).first():
                    gone = [Photo(id=photo_id) for photo_id in decision.ticked]
                    Vault(decision.person_id).revoke([n for p in gone for n in p.file_names])


def _take(
    case: Case, store: VectorStore, person: Person, other: Person, decision: Lookalike
) -> None:
    photos, behind = (
        list(decision.their_photos()),
        other.photos.filter(id__in=decision.in_background),
    )
    if not (photos or behind or decision.is_whole):
        return
    scans.note_needles(case, store, other.id, None if decision.is_whole else [*photos, *behind])
    # Their main face is the other person's, so they are of no use to the erasure.
    behind.delete()
    for photo in photos:
        for name in photo.file_names:
            # A damaged photo must not stand in the way of its own deletion.
            with suppress(CorruptionError):
                Vault(person.id).write(name, Vault(other.id).read(name))
    Photo.objects.filter(id__in=[photo.id for photo in photos]).update(person=person)
    if person.photos.exclude(use=Use.REFERENCE).exists():
        person.photos.filter(use=Use.REFERENCE).update(use=Use.HOLDOUT)
    decoders.extend_pools(of=other.pseudonym, by=person.pseudonym)

    descriptions.index(store, person, descriptions.of_person(person.id))
    vectors.forget_in_versions(store, person.id)
    vectors.forget(store, other.id)
    if decision.is_whole:
        other.delete()
    else:
        descriptions.index(store, other, descriptions.of_person(other.id))
