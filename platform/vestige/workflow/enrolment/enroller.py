"""Enrol people, and add to their photos."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from django.db import transaction

from unlearning.face.arrays import Vectors
from unlearning.face.indexing import whole_face_entries
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.people import FacePhoto, Use, choose_probes
from vestige.core.errors import ConflictError, ErasedError, InputError
from vestige.gallery import descriptions, sites, vectors
from vestige.gallery.descriptions import Description
from vestige.gallery.embedder import Embedder
from vestige.gallery.identifiers import identifier_of, pseudonym_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.uses import check_uses
from vestige.gallery.vault import Vault
from vestige.intake.training_lists import checked_citation
from vestige.kinds.loading import kept_open
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.near_misses import others_like
from vestige.provenance.record import Relation
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.enrolment.consent import check_may_enrol, check_not_erased
from vestige.workflow.enrolment.declarations import Said

_LARGEST_NUMBER = 1e17


@dataclass(frozen=True)
class Upload:
    content: bytes
    use: Use = Use.UNKNOWN


class Enroller:
    """Holds a model and the vector store open, to enrol many people with them."""

    def __init__(self, version: ModelVersion) -> None:
        self.version = version
        self._space = RegisteredModel.objects.get(id=version.model_id).space
        self._model, self.align = kept_open(version)
        self._store = vectors.open_store()
        self.embedder = Embedder(self._model)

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
        site: str = "",
        source: str = "",
        dry_run: bool = False,
    ) -> int:
        """Enrol somebody or add to their photos, and return how many of these were new.

        `declared_in` cites what says whether the model was trained on them, and `consent` the new
        consent of somebody who was erased. `is_someone_else` rules on a near miss of theirs.
        `source` is the `source_key` of the files that they are imported from.
        """
        check_may_enrol(identifier, consent, is_someone_else=is_someone_else)
        person = Person.objects.filter(pseudonym=pseudonym_of(identifier)).first()
        held = descriptions.of_person(person.id) if person else {}
        new, offered = _unseen(photos, held), {face.use for face, _ in photos}
        check_uses(uses := {Use(photo.use) for photo in held} | {face.use for face, _ in new})
        if offered - {Use.UNKNOWN}:
            checked_citation(declared_in)
        if not dry_run and not new:
            Said(identifier, offered, uses).declare(self.version, declared_in)
        if dry_run or not (new or site):
            return len(new)

        faces = choose_probes(face for face, _ in new)
        embeddings = self.embedder(faces)
        if person and site and faces and self._is_other_face(person, site, held, embeddings):
            # That site holds somebody under the identifier, so it must hear of an erasure.
            self.take_without_photos(identifier=identifier, consent=consent, site=site)
            raise ConflictError(
                "The photos show another face than the record under that identifier, so none was "
                f"added. That record now belongs to {site} too. If this is another person, remove "
                "it from that site, and give them an identifier that no other site uses."
            )
        contents = {face.fingerprint: content for face, content in new}
        with self._changing(identifier, consent, is_someone_else, site, len(faces)) as person:
            if set(held) != set(person.photos.all()):
                raise ConflictError(
                    "Their stored photos are damaged or have just changed. "
                    "Run 'vestige reindex', then try again."
                )
            described = dict(held)
            for face, rows in zip(faces, embeddings, strict=True):
                photo = Photo.objects.create(
                    person=person, use=face.use, has_all_faces=True, source=source
                )
                Vault(person.id).write(photo.vault_name, contents[face.fingerprint])
                described[photo] = Description(fingerprint=face.fingerprint)
                described[photo].set_faces(self.version.model_id, self._space, rows)
                descriptions.keep(photo, described[photo])
            descriptions.index(self._store, person, described)
            known = [r[0] for r, f in zip(embeddings, faces, strict=True) if not f.use.audit_only]
            if held:
                vectors.forget_in_versions(self._store, person.id)
            elif known:
                collection = vectors.version_collection(self.version.id)
                self._store.put(collection, whole_face_entries(str(person.id), np.array(known)))
            Said(identifier, offered, uses).declare(self.version, declared_in)
        return len(new)

    def take_without_photos(
        self,
        *,
        identifier: str,
        templates: Sequence[Sequence[float]] = (),
        consent: str = "",
        is_someone_else: bool = False,
        site: str = "",
        dry_run: bool = False,
    ) -> None:
        """By identifier alone, or with templates of this model, which replace any given before.

        With a `site`, they replace only that site's, unless the record is that site's alone.
        """
        check_may_enrol(identifier, consent, is_someone_else=is_someone_else)
        template = self._template(templates) if templates else None
        if dry_run:
            return
        with self._changing(identifier, consent, is_someone_else, site, 0) as person:
            if template is not None:
                self._keep_template(person, site, template)

    def _keep_template(self, person: Person, site: str, template: Vectors) -> None:
        given, model_id = descriptions.given(person.id), self.version.model_id
        kept = given.by_site(model_id)
        kept = dict(zip(sites.present_names(kept), kept.values(), strict=True))
        if not site or sites.is_only_at(person, site):
            if len(kept) > 1:
                vectors.forget(self._store, person.id)
            kept = {}
        given.set_by_site(model_id, self._space, kept | {site: template})
        descriptions.keep_given(person.id, given)
        descriptions.index(self._store, person, descriptions.of_person(person.id))

    def _is_other_face(
        self, person: Person, site: str, held: descriptions.Described, new: Sequence[Vectors]
    ) -> bool:
        """Photos make the template, so a site may add only the same face to a shared record."""
        model = self.version.model
        if person.state != Person.State.ENROLLED or sites.is_only_at(person, site):
            return False
        faces = [each.face(model.id) for each in held.values() if model.id in each.faces]
        known = faces or list(descriptions.given(person.id).by_site(model.id).values())[:1]
        rule = MatchRule(Metric(model.profile["metric"]), model.profile["threshold"])
        theirs, offered = np.array(known), np.array([rows[0] for rows in new])
        return bool(known) and not rule.matches(
            rule.metric.template(offered)[None], rule.metric.template(theirs)[None]
        )

    def _template(self, templates: Sequence[Sequence[float]]) -> Vectors:
        if wrong := {len(each) for each in templates} - {self._dimension}:
            raise InputError(
                f"A template of {self.version.model} has {self._dimension} numbers, and one of "
                f"these has {min(wrong)}."
            )
        rows = np.array(templates, dtype=np.float64)
        if not (np.abs(rows).max() < _LARGEST_NUMBER and rows.any(axis=1).all()):
            raise InputError("A template is all zeros, or holds a number that no model gives.")
        return self._model.metric.template(rows.astype(np.float32))

    @cached_property
    def _dimension(self) -> int:
        shape = self._model.crop_shape
        return int(self._model.embed(np.zeros((1, shape.height, shape.width, 3), np.uint8)).size)

    @contextmanager
    def _changing(
        self, identifier: str, consent: str, is_someone_else: bool, site: str, photos: int
    ) -> Iterator[Person]:
        """Their record, locked. It is made if there is none."""
        # The row comes first, so that a crash leaves no file that an erasure would not find.
        person, is_fresh = Person.objects.get_or_create(pseudonym=pseudonym_of(identifier))
        with transaction.atomic():
            person = Person.objects.select_for_update().get(id=person.id)
            alike = check_may_enrol(identifier, consent, is_someone_else=is_someone_else)
            if person.opened_for:
                raise ErasedError("They are thought to be somebody who has asked to be erased.")
            self._check_space()
            if is_new := person.state == Person.State.ENROLLING:
                self._begin(person, consent, is_fresh=is_fresh)
            if identifier_of(person.id) is None:
                store_identifier(person.id, identifier)
            has_joined = sites.join(person, site, is_new=is_new)
            yield person
            if is_new:
                entry = ledger.append(Action.PERSON_ENROLLED, person=str(person.id), photos=photos)
                _enter(entry, identifier, alike, consent, is_someone_else=is_someone_else)
            elif photos:
                ledger.append(Action.PERSON_PHOTOS_ADDED, person=str(person.id), photos=photos)
            if has_joined:
                ledger.append(Action.PERSON_SITE_ADDED, person=str(person.id), site=site)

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
        ledger.append(Action.PERSON_USES_CHANGED, person=str(person.id), photos=len(uses))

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

    def _begin(self, person: Person, consent: str, *, is_fresh: bool) -> None:
        vault = Vault(person.id)
        vault.create_key(person.pseudonym)
        if not is_fresh:  # An enrolment crashed here.
            vault.delete_files()
            vectors.forget(self._store, person.id)
        if consent:
            vault.write("consent", consent.encode(errors="replace"))
            ledger.append(Action.PERSON_CONSENTED, person=str(person.id))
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
