"""Enrol people, and add to their photos."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Self

from django.db import transaction

from unlearning.face.indexing import whole_face_entries
from unlearning.face.people import FacePhoto, Use, choose_probes
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description
from vestige.gallery.embedder import Embedder
from vestige.gallery.identifiers import pseudonym_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.uses import check_uses
from vestige.gallery.vault import Vault
from vestige.intake.training_lists import checked_citation
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.provenance.near_misses import others_like
from vestige.provenance.record import Relation
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.enrolment.consent import check_may_enrol, check_not_erased
from vestige.workflow.enrolment.declarations import Said


@dataclass(frozen=True)
class Upload:
    content: bytes
    use: Use = Use.UNKNOWN


class Enroller:
    """Holds a model and the vector store open, to enrol many people with them."""

    def __init__(self, version: ModelVersion) -> None:
        self.version = version
        self._space = RegisteredModel.objects.get(id=version.model_id).space
        model = open_version(version)
        self._store = vectors.open_store()
        self.align, self.embedder = model.aligner(), Embedder(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._store.close()

    def enrol(self, *, identifier: str, uploads: Sequence[Upload], declared_in: str = "") -> Person:
        """Enrol somebody new. `declared_in` is as in `take`."""
        theirs = Person.objects.filter(pseudonym=pseudonym_of(identifier))
        if theirs.filter(state=Person.State.ENROLLED).exists():
            raise ConflictError("Somebody is already enrolled under that identifier.")
        self.take(identifier=identifier, photos=self.read(uploads), declared_in=declared_in)
        return theirs.get()

    def read(self, uploads: Sequence[Upload]) -> list[tuple[FacePhoto, bytes]]:
        return [self._read(number, upload) for number, upload in enumerate(uploads, start=1)]

    def take(
        self,
        *,
        identifier: str,
        photos: Sequence[tuple[FacePhoto, bytes]],
        declared_in: str = "",
        consent: str = "",
        is_someone_else: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Enrol somebody or add to their photos, and return how many of these were new.

        `declared_in` cites what says whether the model was trained on them, and `consent` the new
        consent of somebody who was erased. `is_someone_else` rules on a near miss of theirs.
        """
        pseudonym = pseudonym_of(identifier)
        may_enrol = partial(check_may_enrol, identifier, consent, is_someone_else=is_someone_else)
        may_enrol()
        person = Person.objects.filter(pseudonym=pseudonym).first()
        held = descriptions.of_person(person.id) if person else {}
        new, offered = _unseen(photos, held), {face.use for face, _ in photos}
        check_uses(uses := {Use(photo.use) for photo in held} | {face.use for face, _ in new})
        if offered - {Use.UNKNOWN}:
            checked_citation(declared_in)
        if not dry_run and not new:
            Said(identifier, offered, uses).declare(self.version, declared_in)
        if dry_run or not new:
            return len(new)

        faces = choose_probes(face for face, _ in new)
        embeddings = self.embedder(faces)
        contents = {face.fingerprint: content for face, content in new}
        # The row comes first, so that a crash leaves no file that an erasure would not find.
        person, is_fresh = Person.objects.get_or_create(pseudonym=pseudonym)
        with transaction.atomic():
            person = Person.objects.select_for_update().get(id=person.id)
            alike = may_enrol()
            self._check_space()
            if set(held) != set(person.photos.all()):
                raise ConflictError(
                    "Their stored photos are damaged or have just changed. "
                    "Run 'vestige reindex', then try again."
                )
            if not held:
                self._begin(person, identifier, consent, is_fresh=is_fresh)
            described = dict(held)
            for face, embedding in zip(faces, embeddings, strict=True):
                photo = Photo.objects.create(person=person, use=face.use)
                Vault(person.id).write(photo.vault_name, contents[face.fingerprint])
                described[photo] = Description(
                    fingerprint=face.fingerprint,
                    faces={self.version.model_id: embedding.tolist()},
                    spaces={self.version.model_id: self._space},
                )
                descriptions.keep(photo, described[photo])
            descriptions.index(self._store, person, described)
            known = embeddings[[not face.use.audit_only for face in faces]]
            if held:
                vectors.forget_in_versions(self._store, person.id)
            elif len(known):
                collection = vectors.version_collection(self.version.id)
                self._store.put(collection, whole_face_entries(str(person.id), known))
            action = "person.photos_added" if held else "person.enrolled"
            entry = ledger.append(action, person=str(person.id), photos=len(faces))
            if not held:
                _enter(entry, identifier, alike, consent, is_someone_else=is_someone_else)
            Said(identifier, offered, uses).declare(self.version, declared_in)
        return len(new)

    @transaction.atomic
    def change_uses(
        self, person: Person, uses: Mapping[Photo, Use], *, dry_run: bool = False
    ) -> None:
        """For stored photos of which a later manifest says something else."""
        person = Person.objects.select_for_update().get(id=person.id)
        check_not_erased(person.pseudonym)
        check_uses({uses.get(photo, Use(photo.use)) for photo in person.photos.all()})
        if dry_run:
            return
        for photo, use in uses.items():
            person.photos.filter(id=photo.id).update(use=use)
        vectors.forget(self._store, person.id)
        descriptions.index(self._store, person, descriptions.of_person(person.id))
        ledger.append("person.uses_changed", person=str(person.id), photos=len(uses))

    def _check_space(self) -> None:
        model = RegisteredModel.objects.get(id=self.version.model_id)
        if not model.space == model.indexed_space == self._space:
            raise ConflictError("The model has just been replaced. Try again once it is indexed.")

    def _read(self, number: int, upload: Upload) -> tuple[FacePhoto, bytes]:
        try:
            face = FacePhoto.from_file(upload.content, person="", use=upload.use, align=self.align)
        except InputError as error:
            raise InputError(f"Photo {number}: {error}") from None
        return face, upload.content

    def _begin(self, person: Person, identifier: str, consent: str, *, is_fresh: bool) -> None:
        vault = Vault(person.id)
        vault.create_key(person.pseudonym)
        if not is_fresh:  # An enrolment crashed here.
            vault.delete_files()
            vectors.forget(self._store, person.id)
        store_identifier(person.id, identifier)
        if consent:
            vault.write("consent", consent.encode(errors="replace"))
            ledger.append("person.consented", person=str(person.id))
        person.state = Person.State.ENROLLED
        person.save()


def _unseen(
    photos: Sequence[tuple[FacePhoto, bytes]], held: descriptions.Described
) -> list[tuple[FacePhoto, bytes]]:
    """A photo counts once. If it was trained on under any name, it is no probe."""
    seen, new = {description.fingerprint for description in held.values()}, []
    for face, content in sorted(photos, key=lambda photo: list(Use).index(photo[0].use)):
        if face.fingerprint not in seen:
            seen.add(face.fingerprint)
            new.append((face, content))
    return new


def _enter(
    entry: Entry, identifier: str, alike: Set[str], consent: str, *, is_someone_else: bool
) -> None:
    pseudonym = pseudonym_of(identifier)
    provenance.add_spellings(entry, [identifier])
    if alike:
        relation = Relation.DIFFERENT if is_someone_else else Relation.SPELLING
        provenance.add_rulings(entry, [(pseudonym, other) for other in alike], relation)
    if consent.strip():
        for spelling in {pseudonym, *others_like([identifier])[identifier].same}:
            provenance.add_return(entry, spelling)
