"""Describe the photos that a model has not seen, or has seen only before it was trained anew."""

from collections.abc import Sequence

from django.db import transaction

from unlearning.progress import Progress
from vestige.core.errors import CorruptionError, InputError
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description, rebuild
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.kinds.loading import open_version
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.workflow.lineage.old_spaces import drop_old_vectors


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
    return people, faults


def _describe(model: RegisteredModel, progress: Progress) -> list[str]:
    opened, faults = open_version(model.live), []
    align = opened.aligner()
    people = Person.objects.filter(state__in=Person.SEARCHABLE)
    for done, person in enumerate(people, start=1):
        held = descriptions.of_person(person.id)
        for photo in person.photos.all():
            faces = held[photo].faces if photo in held else {}
            if model.id in faces and not model.is_reindexing:
                continue
            faces.pop(model.id, None)
            try:
                (face,) = read_faces([photo], align)
            except (InputError, CorruptionError) as error:
                faults.append(f"Photo {photo}, for {model}: {error}")
                if photo not in held:
                    continue
                description = held[photo]
            else:
                (vector,) = opened.metric.comparable(opened.embed(face.crop[None])).tolist()
                description = Description(
                    fingerprint=face.fingerprint,
                    faces=faces | {model.id: vector},
                    spaces=(held[photo].spaces if photo in held else {}) | {model.id: model.space},
                )
            with transaction.atomic():
                is_there = people.select_for_update().filter(id=person.id).first()
                if is_there and Photo.objects.filter(id=photo.id, person=person).exists():
                    descriptions.keep(photo, description)
        progress("Embedding", done / len(people))
    return faults
