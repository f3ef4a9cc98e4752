"""Enrol people, and read them back for a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from unlearning.errors import InputError
from unlearning.face.alignment import Aligner
from unlearning.face.formats.base import FaceModel
from unlearning.face.indexing import PROTOTYPE, person_entries
from unlearning.face.people import FacePhoto, Use, by_person, choose_probes
from vectorstore.base import Entry
from vestige.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.registry import services as registry
from vestige.registry.loading import open_version
from vestige.registry.models import Membership, ModelVersion


@dataclass(frozen=True)
class Upload:
    content: bytes
    use: Use = Use.UNKNOWN


class Enroller:
    """Holds a model open, to enrol many people with it."""

    def __init__(self, version: ModelVersion) -> None:
        self._version = version
        self._model = open_version(version)
        self._align = self._model.aligner()

    def enrol(self, *, identifier: str, uploads: Sequence[Upload], declared_in: str = "") -> Person:
        """Enrol one person. `declared_in` cites what says whether the model was trained on them."""
        pseudonym = pseudonym_of(identifier)
        status = _membership({upload.use for upload in uploads})
        if status and not declared_in.strip():
            raise InputError("Cite the manifest or declaration that says who was trained on.")
        faces, contents = self._read(uploads)

        # The row comes first, so that a crash leaves no file that an erasure would not find.
        person, _ = Person.objects.get_or_create(pseudonym=pseudonym)
        known = [face for face in faces if not face.use.audit_only]
        entries = _entries_for(person.id, self._model, known) if known else []
        with transaction.atomic():
            person = Person.objects.select_for_update().get(id=person.id)
            if person.state != Person.State.ENROLLING:
                raise ConflictError("Somebody is already enrolled under that identifier.")
            vault = Vault(person.id)
            vault.create_key()
            vault.delete_files()
            store_identifier(person.id, identifier)
            for face in faces:
                photo = Photo.objects.create(person=person, use=face.use)
                vault.write(photo.vault_name, contents[face.digest])
            self._store_vectors(person, entries)
            if status:
                registry.declare(self._version, person, status=status, source=declared_in)
            person.state = Person.State.ENROLLED
            person.save()
            ledger.append("person.enrolled", person=str(person.id), photos=len(faces))
        return person

    def _read(self, uploads: Sequence[Upload]) -> tuple[list[FacePhoto], dict[str, bytes]]:
        faces, contents = [], {}
        for number, upload in enumerate(uploads, start=1):
            try:
                face = FacePhoto.from_file(
                    upload.content, person="", use=upload.use, align=self._align
                )
            except InputError as error:
                raise InputError(f"Photo {number}: {error}") from None
            faces.append(face)
            contents[face.digest] = upload.content
        return choose_probes(faces), contents

    def _store_vectors(self, person: Person, entries: Sequence[Entry]) -> None:
        store = vectors.open_store()
        for collection in store.collections():
            if store.fetch(collection, people=[str(person.id)]):
                store.remove(collection, str(person.id))  # Left by an enrolment that crashed.
        store.put(vectors.version_collection(self._version.id), entries)
        store.put(
            vectors.templates_collection(self._version.model_id),
            [
                Entry(e.person, vectors.TEMPLATE, "", e.vector)
                for e in entries
                if e.kind == PROTOTYPE
            ],
        )


@transaction.atomic
def declare_enrolled(version: ModelVersion, uses: Mapping[str, set[Use]], *, source: str) -> int:
    """Record what a manifest says of those in it who are enrolled. The rest stay unknown."""
    declared = 0
    for identifier, theirs in uses.items():
        person = Person.objects.filter(pseudonym=pseudonym_of(identifier)).first()
        if person and theirs != {Use.HOLDOUT} and (status := _membership(theirs)):
            registry.declare(version, person, status=status, source=source)
            declared += 1
    return declared


def _membership(uses: set[Use]) -> Membership.Status | None:
    if not uses:
        raise InputError("Enrolment needs at least one photo.")
    if Use.REFERENCE in uses and len(uses) > 1:
        raise InputError("All of a reference person's photos have the use 'reference'.")
    if uses == {Use.HOLDOUT}:
        raise InputError("Enrolment needs a photo that is not held out, to make a template from.")
    if Use.TRAIN in uses:
        return Membership.Status.TRAINED
    return None if Use.UNKNOWN in uses else Membership.Status.NOT_TRAINED


def _entries_for(person_id: UUID, model: FaceModel, known: Sequence[FacePhoto]) -> list[Entry]:
    return [Entry(str(person_id), e.kind, e.item, e.vector) for e in person_entries(model, known)]


def read_faces(photos: Iterable[Photo], align: Aligner) -> list[FacePhoto]:
    """Decrypt and align photos. Each is labelled with its person's row id, never their name."""
    return [
        FacePhoto.from_file(
            Vault(photo.person_id).read(photo.vault_name),
            person=str(photo.person_id),
            use=Use(photo.use),
            align=align,
        )
        for photo in photos
    ]


def index_missing(version: ModelVersion, model: FaceModel, known: Sequence[FacePhoto]) -> None:
    """Give a version's collection the vectors of whoever it lacks."""
    store, collection = vectors.open_store(), vectors.version_collection(version.id)
    indexed = {entry.person for entry in store.fetch(collection, kind=PROTOTYPE)}
    for person, theirs in by_person(known).items():
        if person in indexed:
            continue
        entries = person_entries(model, theirs)
        # Under the row's lock, so that nothing is written for someone whose scan has begun.
        with transaction.atomic():
            row = Person.objects.select_for_update().exclude(state=Person.State.DESTROYING)
            if row.filter(id=person).first():
                store.put(collection, entries)
