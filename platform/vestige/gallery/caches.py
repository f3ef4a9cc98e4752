"""What a model has computed from people's photos, kept to spare the next audit that work.

Each person's part lies in their own vault, and so goes with them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from typing import Any
from uuid import UUID

import safetensors.numpy
from django.db import transaction
from numpy.typing import NDArray

from unlearning.face.crops import CropShape
from unlearning.face.profile import Profile
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import CACHE, Vault

Arrays = dict[str, NDArray[Any]]
CROPS = "crops"


class PhotoCache:
    """`source` is the hash of the weights that made the arrays, or `CROPS`."""

    def __init__(self, model_id: UUID, source: str, profile: Profile, shape: CropShape) -> None:
        run_as = profile.model_dump_json(exclude={"threshold"})
        how = f"{metadata.version('vestige')} {shape} {run_as}"
        self._name = _prefix(model_id, source) + hashlib.sha256(how.encode()).hexdigest()[:16]
        self._held: dict[Photo, Arrays] = {}

    def read(self, photos: Iterable[Photo]) -> dict[Photo, Arrays]:
        """Whatever is missing or damaged is left out."""
        for person_id, theirs in _by_person(photos).items():
            content, wanted = Vault(person_id).find(self._name), {str(p): p for p in theirs}
            for key, array in safetensors.numpy.load(content).items() if content else ():
                photo_id, _, part = key.partition("/")
                if photo := wanted.get(photo_id):
                    self._held.setdefault(photo, {})[part] = array
        return dict(self._held)

    def keep(self, computed: Mapping[Photo, Arrays]) -> None:
        """Nothing is written for somebody who has asked to be erased."""
        new = [p for p, arrays in computed.items() if arrays.keys() != self._held.get(p, {}).keys()]
        self._held |= computed
        enrolled = Person.objects.select_for_update().filter(state=Person.State.ENROLLED)
        for person_id in _by_person(new):
            # Under the row's lock, since a misfiled photo may just have been taken from them.
            with transaction.atomic():
                if person := enrolled.filter(id=person_id).first():
                    arrays = {
                        f"{photo}/{part}": array
                        for photo in person.photos.all()
                        for part, array in self._held.get(photo, {}).items()
                    }
                    Vault(person_id).write(self._name, safetensors.numpy.save(arrays))


def prune(person_id: UUID, model_id: UUID, *, keeping: Collection[str]) -> None:
    """Delete what this model made of them, but for the crops and the work of these weights."""
    vault, kept = Vault(person_id), tuple(_prefix(model_id, each) for each in (CROPS, *keeping))
    for name in vault.names():
        if name.startswith(f"{CACHE}{model_id}") and not name.startswith(kept):
            vault.delete(name)


def _prefix(model_id: UUID, source: str) -> str:
    return f"{CACHE}{model_id}-{source[:16]}-"


def _by_person(photos: Iterable[Photo]) -> dict[UUID, list[Photo]]:
    grouped = defaultdict(list)
    for photo in photos:
        grouped[photo.person_id].append(photo)
    return grouped
