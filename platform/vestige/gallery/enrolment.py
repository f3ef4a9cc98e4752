"""Enrol people, and add to their photos."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Self

from django.db import transaction

from unlearning.errors import InputError
from unlearning.face.indexing import whole_face_entries
from unlearning.face.people import FacePhoto, Use, choose_probes
from vestige.errors import ConflictError
from vestige.gallery import descriptions, vectors
from vestige.gallery.consent import check_not_erased
from vestige.gallery.descriptions import Description
from vestige.gallery.embedding import Embedder
from vestige.gallery.identifiers import pseudonym_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.uses import check_uses
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.registry import services as registry
from vestige.registry.declaring import checked_citation
from vestige.registry.loading import open_version
from vestige.registry.models import Membership, ModelVersion, RegisteredModel


@dataclass(frozen=True)
class Upload:
    content: bytes
    use: Use = Use.UNKNOWN


class Enroller:
    """Holds a model and the vector store open, to enrol many people with them."""

    def __init__(self, version: ModelVersion) -> None:
        self._version = version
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
        dry_run: bool = False,
    ) -> int:
        """Enrol somebody or add to their photos, and return how many of these were new.

        `declared_in` cites what says whether the model was trained on them, and `consent` the new
        consent of somebody who was erased.
        """
        pseudonym = pseudonym_of(identifier)
        check_not_erased(pseudonym, consent)
        person = Person.objects.filter(pseudonym=pseudonym).first()
        held = descriptions.of_person(person.id) if person else {}
        new = _unseen(photos, held)
        uses = {Use(photo.use) for photo in held} | {face.use for face, _ in new}
        check_uses(uses)
        status = _membership(uses) if new and new[0][0].use is not Use.UNKNOWN else None
        if status:
            checked_citation(declared_in)
        if dry_run or not new:
            return len(new)

        faces = choose_probes(face for face, _ in new)
        embeddings = self.embedder(faces)
        contents = {face.fingerprint: content for face, content in new}
        # The row comes first, so that a crash leaves no file that an erasure would not find.
        person, is_fresh = Person.objects.get_or_create(pseudonym=pseudonym)
        with transaction.atomic():
            person = Person.objects.select_for_update().get(id=person.id)
            check_not_erased(pseudonym, consent)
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
                    fingerprint=face.fingerprint, faces={self._version.model_id: embedding.tolist()}
                )
                descriptions.keep(photo, described[photo])
            descriptions.index(self._store, person, described)
            known = embeddings[[not face.use.audit_only for face in faces]]
            if held:
                vectors.forget_in_versions(self._store, person.id)
            elif len(known):
                collection = vectors.version_collection(self._version.id)
                self._store.put(collection, whole_face_entries(str(person.id), known))
            if status:
                self._declare(person, status, declared_in.strip())
            action = "person.photos_added" if held else "person.enrolled"
            ledger.append(action, person=str(person.id), photos=len(faces))
        return len(new)

    @transaction.atomic
    def change_uses(
        self, person: Person, uses: Mapping[Photo, Use], *, declared_in: str, dry_run: bool = False
    ) -> None:
        """For stored photos of which a later manifest says something else."""
        checked_citation(declared_in)
        person = Person.objects.select_for_update().get(id=person.id)
        check_not_erased(person.pseudonym)
        check_uses(every := {uses.get(photo, Use(photo.use)) for photo in person.photos.all()})
        if dry_run:
            return
        for photo, use in uses.items():
            person.photos.filter(id=photo.id).update(use=use)
        vectors.forget(self._store, person.id)
        descriptions.index(self._store, person, descriptions.of_person(person.id))
        if status := _membership(every):
            self._declare(person, status, declared_in.strip())
        ledger.append("person.uses_changed", person=str(person.id), photos=len(uses))

    def _check_space(self) -> None:
        model = RegisteredModel.objects.get(id=self._version.model_id)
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

    def _declare(self, person: Person, status: Membership.Status, source: str) -> None:
        """More photos can show that somebody was trained on, but never that they were not."""
        so_far = registry.standing(self._version, person.id).status
        if so_far == registry.UNKNOWN or status == Membership.Status.TRAINED != so_far:
            registry.declare(self._version, person, status=status, source=source)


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


def _membership(uses: Set[Use]) -> Membership.Status | None:
    if Use.TRAIN in uses:
        return Membership.Status.TRAINED
    return None if Use.UNKNOWN in uses else Membership.Status.NOT_TRAINED
