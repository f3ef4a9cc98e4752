"""Fetch somebody's training photos into their record, for the erasure from a model."""

from collections.abc import Iterator

from unlearning.face.people import Use
from unlearning.methods import FACE_METHODS, Grade
from vectorstore.base import VectorStore
from vestige.cases.models import Case
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description
from vestige.gallery.models import Person, Photo
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel
from vestige.training_sets.content_types import digest_of
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.enrolment.embeddings import describe_for
from vestige.workflow.training_sets import training_files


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
                photo = Photo.objects.create(person_id=case.record_id, use=use, source="")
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
            case.log(Action.TRAINING_PHOTOS_FETCHED, photos=added)


def has_more(case: Case) -> bool:
    """Whether a set has training photos of theirs that its erasures were not given, and can be."""
    is_sealed = Person.objects.filter(id=case.record_id, state=Person.State.SEALED).exists()
    if not (is_sealed and _needs_them(case) and TrainingSet.all()):
        return False
    with vectors.open_store() as store:
        return any(file.use is not Use.HOLDOUT for file, _ in _new_photos(case, Index.all(store)))


def count_unfetched(case: Case) -> int:
    """Training photos of theirs that were indexed, and are no longer there as they were."""
    if not (_needs_them(case) and TrainingSet.all()):
        return 0
    with vectors.open_store() as store:
        indexes, own = Index.all(store), case.pseudonyms()
        files = (file for _, lacking in _lacking(case, indexes) for file in lacking)
        changed = {file.fingerprint for file in files if file.use is not Use.HOLDOUT}
        gone = {digest for index in indexes for digest in index.former_training_photos(own)}
        # One that has only moved is fetched from there, or was judged to be somebody else's.
        gone -= {file.digest for index in indexes for file in index.with_claims(own)}
    held = Photo.objects.filter(person_id=case.record_id) if gone else ()
    gone -= {digest_of(case.vault.find(photo.vault_name) or b"") for photo in held}
    return len(changed) + len(gone)


def _needs_them(case: Case) -> bool:
    """A retraining leaves the person out whatever photos of them there are."""
    methods = (FACE_METHODS[erasure.method] for erasure in case.plan.recognisers)
    return case.plan.has_record and any(method.grade is Grade.ADJUSTED for method in methods)


def _lacking(case: Case, indexes: list[Index]) -> Iterator[tuple[Index, list[IndexedFile]]]:
    """A held-back photo that was trained on after all is wanted, so that it is no probe."""
    held = descriptions.of_person(case.record_id)
    every = {each.fingerprint for each in held.values()}
    known = {each.fingerprint for photo, each in held.items() if not Use(photo.use).audit_only}
    for index in indexes:
        files = training_files.photos(case, index)
        files = [
            f for f in files if f.fingerprint not in (every if f.use is Use.HOLDOUT else known)
        ]
        if files:
            yield index, files


def _new_photos(case: Case, indexes: list[Index]) -> Iterator[tuple[IndexedFile, bytes]]:
    given: dict[str, Use] = {}
    known = list(Photo.objects.filter(person_id=case.record_id, use=Use.TRAIN))
    for index, files in _lacking(case, indexes):
        with index.training_set.opened() as contents:
            for file, content in contents.read(files):
                earlier = given.get(file.fingerprint)
                if earlier and (earlier is not Use.HOLDOUT or file.use is Use.HOLDOUT):
                    continue
                # A fingerprint can differ between decoders, and must not start an endless round.
                if not any(content == case.vault.find(photo.vault_name) for photo in known):
                    given[file.fingerprint] = file.use
                    yield file, content
