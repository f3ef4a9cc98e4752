"""Fetch somebody's training photos into their record, for the erasure from a model."""

from collections.abc import Iterator

from unlearning.face.people import Use
from vectorstore.base import VectorStore
from vestige.cases import training_files
from vestige.cases.models import Case
from vestige.gallery import descriptions
from vestige.gallery.descriptions import Description
from vestige.gallery.models import Photo
from vestige.jobs.leases import Lease
from vestige.registry.models import RegisteredModel
from vestige.training_sets.index import Index, IndexedFile, digest_of
from vestige.workflow.enrolment.embeddings import describe_for


def fetch(lease: Lease, store: VectorStore) -> None:
    """They go with the rest of the record. A second run adds nothing."""
    case, recognisers = lease.case, RegisteredModel.objects.recognisers()
    if not (case.plan.has_record and (indexes := Index.all(store))):
        return
    added = 0
    if recognisers.filter(id__in=case.plan.model_ids).exists():
        lease.report("Fetching their training photos", 0.7)
        for file, content in _new_photos(case, indexes):
            use = Use.HOLDOUT if file.use is Use.HOLDOUT else Use.TRAIN
            with lease.fenced():
                photo = Photo.objects.create(person_id=case.record_id, use=use)
                case.vault.write(photo.vault_name, content)
                descriptions.keep(photo, Description(fingerprint=file.fingerprint))
            added += 1
    # Their last search needs each set's model, and other people's must see these photos.
    describe_for(recognisers, case.record_id, store)
    photos = list(Photo.objects.filter(person_id=case.record_id).order_by("id"))
    known = [photo.id for photo in photos if not Use(photo.use).audit_only]
    probes = [photo.id for photo in photos if photo.id not in known]
    with lease.fenced():
        plan = case.plan.model_copy(update={"known_photos": known, "probes": probes})
        case.frozen_plan = plan.model_dump(mode="json")
        case.save(update_fields=["frozen_plan"])
        if added:
            case.log("training_photos.fetched", photos=added)


def _new_photos(case: Case, indexes: list[Index]) -> Iterator[tuple[IndexedFile, bytes]]:
    """A held-back photo that was trained on after all is fetched, so that it is no probe."""
    held = descriptions.of_person(case.record_id)
    every = {each.fingerprint for each in held.values()}
    known = {each.fingerprint for photo, each in held.items() if not Use(photo.use).audit_only}
    for index in indexes:
        if not (files := training_files.photos(case, index)):
            continue
        with index.training_set.opened() as contents:
            for file in files:
                if file.fingerprint in (every if file.use is Use.HOLDOUT else known):
                    continue
                content = contents.read(contents.file(file.name))
                if content is not None and digest_of(content) == file.digest:
                    every.add(file.fingerprint)
                    known.add(file.fingerprint)
                    yield file, content
