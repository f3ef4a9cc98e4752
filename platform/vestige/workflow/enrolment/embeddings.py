"""Describe the photos that a model has not seen, or has seen only before it was trained anew."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from uuid import UUID

from django.db import transaction

from unlearning.face.alignment import Aligner
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use
from unlearning.progress import Progress
from vectorstore.base import VectorStore
from vestige.core.errors import CorruptionError, InputError
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description, rebuild
from vestige.gallery.embedder import embed_all
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.kinds.loading import kept_open
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.old_spaces import drop_old_vectors
from vestige.workflow.training_sets import registering


def reindex(models: Sequence[RegisteredModel], progress: Progress) -> tuple[int, list[str]]:
    """Returns how many people the store holds, and the photos that a model could not read."""
    for model in models:
        registry.put_keys_in_force(model)
    faults = [fault for model in models for fault in _describe(model, progress)]
    replaced = [model for model in models if model.is_reindexing]
    with vectors.open_store() as store:
        for model in replaced:
            # The new vectors may have another length.
            store.drop(vectors.faces_collection(model.id))
            store.drop(vectors.templates_collection(model.id))
            drop_old_vectors(store, model)
        people = rebuild(progress)
        if replaced:
            store.scrub()
    for model in replaced:
        RegisteredModel.objects.filter(id=model.id).update(indexed_space=model.space)
    registering.index_unready()
    return people, faults


def _describe(model: RegisteredModel, progress: Progress) -> list[str]:
    describer, faults = Describer(model), []
    people = Person.objects.filter(state__in=Person.SEARCHABLE)
    for done, person in enumerate(people, start=1):
        faults += describer.describe(person)
        progress("Embedding", done / len(people))
    return faults


class Describer:
    """It opens the model only once there is something to embed."""

    def __init__(self, model: RegisteredModel) -> None:
        self._model = model

    def describe(self, person: Person) -> list[str]:
        """Returns the photos that could not be read."""
        model, faults, held = self._model, [], descriptions.of_person(person.id)
        for photo in person.photos.all():
            description = held.get(photo, Description())
            if model.id in description.others and not model.is_reindexing:
                continue
            try:
                self.add_to(description, Vault(person.id).read(photo.vault_name))
            except (InputError, CorruptionError) as error:
                faults.append(f"Photo {photo}, for {model}: {error}")
                if not (photo in held and model.is_reindexing):
                    continue
                description.drop(model.id)
            with self._locked(person) as is_there:
                own = Photo.objects.filter(id=photo.id, person=person)
                if is_there and own.update(has_all_faces=bool(description.others)):
                    descriptions.keep(photo, description)
        given = (before := descriptions.given(person.id)).model_copy(deep=True)
        given.follow(model.id, model.space, model.same_as_space, self._held_spaces)
        if given != before:
            with self._locked(person) as is_there:
                if is_there:
                    descriptions.keep_given(person.id, given)
        return faults

    def add_to(self, description: Description, content: bytes) -> None:
        opened, align = self._opened
        face = FacePhoto.from_file(content, person="", use=Use.UNKNOWN, align=align)
        description.fingerprint = face.fingerprint
        description.set_faces(self._model.id, self._model.space, *embed_all(opened, [face]))

    @contextmanager
    def _locked(self, person: Person) -> Iterator[bool]:
        with transaction.atomic():
            people = Person.objects.select_for_update().filter(state__in=Person.SEARCHABLE)
            yield people.filter(id=person.id).first() is not None

    @cached_property
    def _held_spaces(self) -> set[int]:
        held = (version.last_space for version in self._model.versions.all() if version.is_held)
        return {space for space in held if space is not None}

    @cached_property
    def _opened(self) -> tuple[FaceModel, Aligner]:
        return kept_open(self._model.live)


def describe_for(models: Iterable[RegisteredModel], person_id: UUID, store: VectorStore) -> None:
    """Let a search with any of these models use one person's photos."""
    if person := Person.objects.filter(id=person_id, state__in=Person.SEARCHABLE).first():
        for model in models:
            if not model.is_reindexing:
                Describer(model).describe(person)
        with transaction.atomic():
            people = Person.objects.select_for_update().filter(state__in=Person.SEARCHABLE)
            if person := people.filter(id=person_id).first():
                descriptions.index(store, person, descriptions.of_person(person_id))
