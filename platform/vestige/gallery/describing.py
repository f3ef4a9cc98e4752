"""Describe the photos that a model has not seen, as when it was registered after them."""

from django.db import transaction

from unlearning.errors import InputError
from unlearning.progress import Progress
from vestige.errors import CorruptionError
from vestige.gallery import descriptions
from vestige.gallery.descriptions import Description
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.registry.loading import open_version
from vestige.registry.models import RegisteredModel


def describe_missing(model: RegisteredModel, progress: Progress) -> list[str]:
    """Returns the faults, of photos that are damaged or in which this model finds no face."""
    opened, faults = open_version(model.live), []
    align = opened.aligner()
    people = Person.objects.filter(state__in=Person.SEARCHABLE)
    for done, person in enumerate(people, start=1):
        held = descriptions.of_person(person.id)
        for photo in person.photos.all():
            faces = held[photo].faces if photo in held else {}
            if model.id in faces:
                continue
            try:
                (face,) = read_faces([photo], align)
            except (InputError, CorruptionError) as error:
                faults.append(f"Photo {photo}, for {model}: {error}")
                continue
            (vector,) = opened.metric.comparable(opened.embed(face.crop[None])).tolist()
            with transaction.atomic():
                is_there = people.select_for_update().filter(id=person.id).first()
                if is_there and Photo.objects.filter(id=photo.id, person=person).exists():
                    faces = faces | {model.id: vector}
                    descriptions.keep(photo, Description(fingerprint=face.fingerprint, faces=faces))
        progress("Embedding", done / len(people))
    return faults
