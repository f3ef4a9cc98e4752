"""Made-up people, each with the rows, files and vectors of an enrolment with one photo."""

import os
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np
from django.db import transaction

from unlearning.face.indexing import whole_face_entries
from unlearning.face.people import Use
from vectorstore.base import Entry
from vestige.gallery import descriptions, vectors
from vestige.gallery.descriptions import Description
from vestige.gallery.identifiers import pseudonym_of, store_identifier
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.registry.models import RegisteredModel

# A scan reads each photo once and for all, so its size would only fill the disk.
_PHOTO_BYTES, _DIMENSIONS = 2000, {"dlib": 128, "tiny": 64}


def enrol(identifiers: Sequence[str]) -> None:
    model, draw = RegisteredModel.objects.recognisers().get(), np.random.default_rng()
    collections = (
        vectors.PHOTOS,
        vectors.faces_collection(model.id),
        vectors.templates_collection(model.id),
        vectors.version_collection(model.live.id),
    )
    prints, faces, templates, of_version = every = [list[Entry]() for _ in collections]
    people = [Person(pseudonym=pseudonym_of(i), state=Person.State.ENROLLED) for i in identifiers]
    photos = [
        Photo(person=person, use=Use.ENROLLED, has_all_faces=True, source="") for person in people
    ]
    with patch("os.fsync", lambda handle: None):
        for identifier, person, photo in zip(identifiers, people, photos, strict=True):
            (vault := Vault(person.id)).create_key(person.pseudonym)
            store_identifier(person.id, identifier)
            vault.write(photo.vault_name, os.urandom(_PHOTO_BYTES))
            face = draw.normal(size=(1, _DIMENSIONS[model.format])).astype(np.float32)
            described = Description(fingerprint=os.urandom(32).hex())
            described.set_faces(model.id, model.space, face)
            descriptions.keep(photo, described)
            name, packed = str(person.id), descriptions.packed(described.fingerprint)
            prints.append(Entry(name, vectors.FINGERPRINT, str(photo.id), packed))
            faces += descriptions.face_entries(name, photo.id, face)
            templates.append(Entry(name, vectors.TEMPLATE, "", face[0]))
            of_version += whole_face_entries(name, face)
    with vectors.open_store() as store, transaction.atomic():
        for collection, entries in zip(collections, every, strict=True):
            store.put(collection, entries)
        Person.objects.bulk_create(people)
        Photo.objects.bulk_create(photos)
