"""Shadow models: the late testbed's recipe, each on the same people and half of the subjects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import lfw, lfw_testbeds
from benchmarks.shared_front import SharedFront
from unlearning.face.formats.base import FaceModel
from unlearning.face.indexing import whole_face_entries
from unlearning.face.people import FacePhoto, Use, by_person, crops_of
from unlearning.face.shards.store import ShardFolder
from unlearning.face.shards.training import train_in_shards
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.progress import silent
from vectorstore.base import VectorStore
from vectorstore.faiss_store import FaissStore

PAIRS = 5
RECIPE = lfw_testbeds.TRAINING["late"]
_PANEL, _ALWAYS_TRAINED = 10, 170
_SHARDS, _MERGING = 16, {"merge_scale": 2}

Panel = Sequence[str]


def panels_of(subjects: Sequence[str]) -> list[Panel]:
    return [subjects[start : start + _PANEL] for start in range(0, len(subjects), _PANEL)]


def trained_half(panel: Panel, model: int) -> list[str]:
    """A random half for an even model, and the other half for the next."""
    pair, half = divmod(model, 2)
    order = np.random.default_rng([pair, *"".join(panel).encode()]).permutation(len(panel))
    return [panel[row] for row in sorted(order[half::2])]


class Shadows:
    """Each is trained once, and kept in `work`."""

    def __init__(self, photos: Path, work: Path) -> None:
        self.work, self.split = work / "shadow", lfw.split(photos)
        self.base = SharedFront.of(lfw_testbeds.base_model("late", self.split, work, silent))
        subjects = self.split.development + self.split.evaluation
        members = dict.fromkeys(x.person for x in self.split.listings if x.use is Use.TRAIN)
        self.always_trained = [name for name in members if name not in subjects][:_ALWAYS_TRAINED]
        self._panels, wanted = panels_of(subjects), {*subjects, *self.always_trained}
        listings = [listing for listing in self.split.listings if listing.person in wanted]
        self._people = by_person(lfw.faces(listings, work, self.base.crop_shape, silent))

    def photos(self, people: Sequence[str], use: Use = Use.TRAIN) -> list[FacePhoto]:
        return [photo for person in people for photo in self._people[person] if photo.use is use]

    def members(self, number: int) -> list[str]:
        halves = (trained_half(panel, number) for panel in self._panels)
        return self.always_trained + [subject for half in halves for subject in half]

    def model(self, number: int) -> FaceModel:
        path = self.work / f"model-{number}.onnx"
        if not path.exists():
            photos = self.photos(self.members(number))
            trained = train_face(self.base, photos, settings=RECIPE, seed=number)
            write_atomically(path, trained.content)
        return SharedFront(path.read_bytes())

    def in_shards(self, number: int) -> tuple[FaceModel, ShardFolder]:
        """The same people, trained with the defaults for shards."""
        folder = ShardFolder(self.work / f"shards-{number}")
        photos = self.photos(self.members(number))
        model = train_in_shards(
            self.base, photos, folder, shards=_SHARDS, settings=_MERGING, seed=number
        )
        return model, folder

    def vectors(self, number: int) -> tuple[VectorStore, str]:
        """What enrolment would have stored."""
        path, photos = self.work / f"vectors-{number}.npy", self.photos(self.members(number))
        if not path.exists():
            model = self.model(number)
            np.save(path, model.metric.comparable(model.embed(crops_of(photos))))
        faces, store = np.load(path), FaissStore()
        owners = np.array([photo.person for photo in photos])
        entries = (whole_face_entries(p, faces[owners == p]) for p in self.members(number))
        store.put("people", [entry for theirs in entries for entry in theirs])
        return store, "people"
