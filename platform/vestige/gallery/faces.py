"""Read enrolled people back for a model, and give a version the vectors that it lacks."""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

import numpy as np
from django.db import transaction

from unlearning.face.alignment import Aligner
from unlearning.face.formats.base import FaceModel
from unlearning.face.indexing import PROTOTYPE, person_entries
from unlearning.face.people import FacePhoto, Use, by_person
from vectorstore.base import VectorStore
from vestige.gallery.caches import CROPS, PhotoCache
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault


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


def cached_faces(
    photos: Sequence[Photo], model_id: UUID, opened: FaceModel
) -> dict[Photo, FacePhoto]:
    """The same, with each photo aligned only once for each model."""
    cache = PhotoCache(model_id, CROPS, opened.profile, opened.crop_shape)
    held, align = cache.read(photos), opened.aligner()
    new = [photo for photo in photos if photo not in held]
    for photo, face in zip(new, read_faces(new, align), strict=True):
        fingerprint = np.frombuffer(bytes.fromhex(face.fingerprint), np.uint8)
        held[photo] = {"crop": np.ascontiguousarray(face.crop), "fingerprint": fingerprint}
    cache.keep(held)
    return {
        photo: FacePhoto(
            str(photo.person_id),
            Use(photo.use),
            held[photo]["crop"],
            held[photo]["fingerprint"].tobytes().hex(),
        )
        for photo in photos
    }


def index_missing(
    store: VectorStore,
    collection: str,
    model: FaceModel,
    known: Sequence[FacePhoto],
    *,
    subjects: Collection[str],
) -> None:
    """Only the subjects get region vectors, since no method reads anybody else's."""
    indexed = {entry.person for entry in store.fetch(collection, kind=PROTOTYPE)} - set(subjects)
    for person, theirs in by_person(known).items():
        if person in indexed:
            continue
        entries = person_entries(model, theirs, "halves" if person in subjects else None)
        # Under the row's lock, so that nothing is written for someone whose scan has begun.
        with transaction.atomic():
            row = Person.objects.select_for_update().exclude(state=Person.State.DESTROYING)
            if row.filter(id=person).first():
                store.put(collection, entries)
    store.prepare(collection, PROTOTYPE)
