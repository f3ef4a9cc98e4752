"""What is computed from each photo. The vault keeps it, and the vector store is made from that."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from uuid import UUID

import numpy as np
from django.db import transaction
from pydantic import BaseModel, ValidationError

from unlearning.face.arrays import Vectors
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.keys import ModelKey, migrated
from unlearning.face.people import Use
from unlearning.progress import Progress
from vectorstore.base import Entry, VectorStore
from vectorstore.residue import vector_needles
from vestige.core.errors import CorruptionError
from vestige.gallery import model_keys, vectors
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault

_GIVEN = "templates"


class Description(BaseModel):
    """A photo's perceptual hash, and its vector under each model, by that model's id.

    `others` are the vectors of any faces beside the main one.
    `spaces` says which of a model's spaces its vector is in. Release 0.1.0 had no keys to miss.
    """

    fingerprint: str = ""
    faces: dict[UUID, list[float]] = {}
    others: dict[UUID, list[list[float]]] = {}
    spaces: dict[UUID, int] = {}

    def face(self, model_id: UUID) -> Vectors:
        return np.array(self.faces[model_id], dtype=np.float32)

    def other_faces(self, model_id: UUID) -> list[Vectors]:
        return [np.array(face, dtype=np.float32) for face in self.others.get(model_id, ())]

    def set_faces(self, model_id: UUID, space: int, faces: Vectors) -> None:
        """The main one comes first."""
        self.faces[model_id], *self.others[model_id] = faces.tolist()
        self.spaces[model_id] = space

    def drop(self, model_id: UUID) -> None:
        for held in (self.faces, self.others, self.spaces):
            held.pop(model_id, None)


class Given(Description):
    """The templates that somebody was enrolled with: for each model, one from each site.

    `sites` says whose each is. One that came from no site, or before this was kept, is nobody's.
    """

    sites: dict[UUID, list[str]] = {}
    # By model, space and site: those that only a held version can use.
    aside: dict[UUID, dict[int, dict[str, list[float]]]] = {}

    def by_site(self, model_id: UUID) -> dict[str, Vectors]:
        if model_id not in self.faces:
            return {}
        faces = [self.face(model_id), *self.other_faces(model_id)]
        return dict(zip(self.sites.get(model_id, [""]), faces, strict=True))

    def set_by_site(self, model_id: UUID, space: int, templates: Mapping[str, Vectors]) -> None:
        self.set_faces(model_id, space, np.array(list(templates.values())))
        self.sites[model_id] = list(templates)

    def follow(
        self, model_id: UUID, space: int, same_as: int | None, held: Collection[int]
    ) -> None:
        """Into a new space, in which those of `same_as` work. Those of `held` ones are kept too."""
        aside = self.aside.pop(model_id, {})
        if (was := self.spaces.get(model_id, space)) != space:
            aside[was] = {site: each.tolist() for site, each in self.by_site(model_id).items()}
            self.drop(model_id)
        if same_as in aside and model_id not in self.faces:
            self.set_by_site(model_id, space, {s: np.array(t) for s, t in aside[same_as].items()})
        if kept := {each: aside[each] for each in aside.keys() & held}:
            self.aside[model_id] = kept


Described = Mapping[Photo, Description]


def keep(photo: Photo, description: Description) -> None:
    Vault(photo.person_id).write(photo.description_name, description.model_dump_json().encode())


def of_person(person_id: UUID) -> dict[Photo, Description]:
    """Under each model's latest key. A description that is missing or damaged is left out."""
    vault, described = Vault(person_id), {}
    for photo in Photo.objects.filter(person_id=person_id):
        try:
            described[photo] = Description.model_validate_json(vault.read(photo.description_name))
        except (CorruptionError, ValidationError):
            continue
    catch_up(described.values())
    return described


def given(person_id: UUID) -> Given:
    stored = Vault(person_id).find(_GIVEN)
    description = Given.model_validate_json(stored) if stored else Given()
    catch_up([description])
    return description


def keep_given(person_id: UUID, description: Given) -> None:
    vault = Vault(person_id)
    if description.faces or description.aside:
        vault.write(_GIVEN, description.model_dump_json().encode())
    else:
        vault.delete(_GIVEN)


def count_without_photos(model_id: UUID) -> int:
    """The people whose template of that model nothing can make again."""
    people = Person.objects.filter(state=Person.State.ENROLLED, photos=None)
    return sum(model_id in given(person).faces for person in people.values_list("id", flat=True))


def catch_up(described: Iterable[Description]) -> None:
    """With each model's latest key."""
    missed = cache(model_keys.since)
    for description in described:
        for model_id in list(description.faces):
            _catch_up(description, model_id, missed(model_id, description.spaces.get(model_id, 0)))


def _catch_up(
    description: Description, model_id: UUID, missed: Sequence[tuple[int, ModelKey | None]]
) -> None:
    for space, key in missed:
        # It comes from a backup, and only its photo can give it again.
        if key is None or len(key) != len(description.faces[model_id]):
            description.drop(model_id)
            return
        description.faces[model_id] = migrated(description.face(model_id), key).tolist()
        if others := description.other_faces(model_id):
            description.others[model_id] = migrated(np.array(others), key).tolist()
        description.spaces[model_id] = space


def templates(described: Described, given: Description | None = None) -> dict[UUID, Vectors]:
    """For each model, the mean of the photos that are not the audit's alone, or the given one."""
    faces: dict[UUID, list[Vectors]] = {}
    for photo in sorted(described, key=lambda photo: photo.id):
        for model_id in () if Use(photo.use).audit_only else described[photo].faces:
            faces.setdefault(model_id, []).append(described[photo].face(model_id))
    own = {model_id: given.face(model_id) for model_id in given.faces} if given else {}
    return own | {model_id: np.mean(rows, axis=0) for model_id, rows in faces.items()}


def index(store: VectorStore, person: Person, described: Described) -> None:
    """Call with the person's row locked. Someone who asked to be erased gets no template."""
    name, entries = str(person.id), dict[str, list[Entry]]()
    for photo, description in described.items():
        entries.setdefault(vectors.PHOTOS, []).append(
            Entry(name, vectors.FINGERPRINT, str(photo.id), packed(description.fingerprint))
        )
        for model_id in description.faces:
            faces = [description.face(model_id), *description.other_faces(model_id)]
            theirs = entries.setdefault(vectors.faces_collection(model_id), [])
            theirs += face_entries(name, photo.id, faces)
    for model_id in (own := given(person.id)).faces:
        theirs = entries.setdefault(vectors.faces_collection(model_id), [])
        for number, template in enumerate(own.by_site(model_id).values()):
            theirs.append(Entry(name, vectors.GIVEN, str(number or ""), template))
    if person.state == Person.State.ENROLLED:
        for model_id, template in templates(described, own).items():
            entries[vectors.templates_collection(model_id)] = [
                Entry(name, vectors.TEMPLATE, "", template)
            ]
    for collection, theirs in entries.items():
        store.put(collection, theirs)


def face_entries(person: str, photo_id: UUID, faces: Iterable[Vectors]) -> list[Entry]:
    """The main face comes first. `photo_of` tells the photo from an entry again."""
    return [
        Entry(person, vectors.OTHER_FACE, f"{photo_id} {number}", face)
        if number
        else Entry(person, vectors.FACE, str(photo_id), face)
        for number, face in enumerate(faces)
    ]


def photo_of(entry: Entry) -> UUID:
    return UUID(entry.item.partition(" ")[0])


def needles_of(description: Description) -> set[bytes]:
    stored = [packed(description.fingerprint), *map(description.face, description.faces)]
    stored += [face for model in description.others for face in description.other_faces(model)]
    return {needle for vector in stored for needle in vector_needles(vector)}


def packed(fingerprint: str) -> Vectors:
    """Sixteen bits to a number, so that the vector store holds and scrubs it like the rest."""
    return np.frombuffer(bytes.fromhex(fingerprint), ">u2").astype(np.float32)


def unpacked(vector: Vectors) -> str:
    return vector.astype(">u2").tobytes().hex()


def copies_of(store: VectorStore, fingerprints: Sequence[str]) -> list[tuple[str, UUID]]:
    """The stored photos that are one of these, each with its record."""

    def sieve(rows: Vectors) -> list[int]:
        held = SeenPhotos.of_bytes(rows.astype(">u2").tobytes())
        return [row for fingerprint in fingerprints for row in held.rows_like(fingerprint)]

    found = store.sift(vectors.PHOTOS, vectors.FINGERPRINT, sieve) if fingerprints else []
    return [(person, UUID(item)) for person, item in found]


def rebuild(progress: Progress) -> int:
    """Returns how many people it holds. Each is replaced in turn, so others may go on reading."""
    with vectors.open_store() as store:
        ours = (name for name in store.collections() if not vectors.is_of_training_set(name))
        held = {person for name in ours for person in store.people(name)}
        everybody = set(Person.objects.values_list("id", flat=True)) | set(map(UUID, held))
        indexed = 0
        for done, person_id in enumerate(everybody, start=1):
            with transaction.atomic():
                person = Person.objects.select_for_update().filter(id=person_id).first()
                # The scan of someone who is being destroyed must be able to find them first.
                is_destroying = person is not None and person.state == Person.State.DESTROYING
                if str(person_id) in held and not is_destroying:
                    vectors.forget(store, person_id)
                if person and person.state in Person.SEARCHABLE:
                    index(store, person, of_person(person_id))
                    indexed += 1
            progress("Indexing", done / len(everybody))
    return indexed
