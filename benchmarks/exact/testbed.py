"""A testbed's photos, its ordinary model, and its models in shards. Each is trained once."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks import lfw, lfw_testbeds
from benchmarks.shared_front import SharedFront
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing
from unlearning.face.people import FacePhoto, Use
from unlearning.face.shards.changes import merge
from unlearning.face.shards.store import ShardFolder
from unlearning.face.shards.training import train_in_shards
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.progress import silent

COVERED = "covered"
NAMES = ("late", COVERED, "whole", "mobilefacenet")
_COVERED_FROM, _GREY = 0.55, 128
_STRANGERS_PHOTOS = 8


@dataclass
class Testbed:
    """`covered` is the late testbed, with the lower face covered in every photo."""

    name: str
    lfw_folder: Path
    work: Path

    @cached_property
    def split(self) -> lfw.Split:
        return lfw.split(self.lfw_folder)

    @cached_property
    def base(self) -> FaceModel:
        return lfw_testbeds.base_model(self.name, self.split, self.work, silent)

    @property
    def recipe(self) -> dict[str, object]:
        """That of ordinary fine-tuning."""
        return lfw_testbeds.TRAINING["late" if self.name == COVERED else self.name]

    @cached_property
    def photos(self) -> list[FacePhoto]:
        return self.faces(self.split.listings)

    @cached_property
    def members(self) -> list[FacePhoto]:
        return [photo for photo in self.photos if photo.use is Use.TRAIN]

    @cached_property
    def paths(self) -> dict[str, list[Path]]:
        return lfw.paths_by_person(self.lfw_folder)

    def strangers(self, *, development: bool) -> list[FacePhoto]:
        """Half of the people who have two photos or more, and were never trained on."""
        members = {photo.person for photo in self.members}
        names = sorted(n for n, own in self.paths.items() if len(own) > 1 and n not in members)
        half = np.random.default_rng(1).permutation(len(names))[0 if development else 1 :: 2]
        return self.faces(
            [
                Listing(None, path, names[row], Use.REFERENCE)
                for row in half
                for path in self.paths[names[row]][:_STRANGERS_PHOTOS]
            ]
        )

    def faces(self, listings: Sequence[Listing]) -> list[FacePhoto]:
        photos = lfw.faces(list(listings), self.work, self.base.crop_shape, silent)
        return list(map(_covered, photos)) if self.name == COVERED else photos

    def ordinary(self) -> FaceModel:
        if self.name != COVERED:
            return lfw_testbeds.built(self.name, self.split, self.work, silent)
        if not (path := self.work / f"{COVERED}.onnx").exists():
            trained = train_face(SharedFront.of(self.base), self.members, settings=self.recipe)
            write_atomically(path, trained.content)
        return load_model(path)

    def sharded(self, shards: int) -> ShardFolder:
        """With the defaults, and the development people as its reference people."""
        folder = ShardFolder(self.work / "exact" / f"{self.name}-{shards}")
        if not ((index := folder.find_index()) and index.merged):
            train_in_shards(
                self.base if self.name == "whole" else SharedFront.of(self.base),
                self.members + self.strangers(development=True),
                folder,
                shards=shards,
                settings={"layers": self.recipe["layers"]},
            )
        return folder

    @contextmanager
    def copy(self, shards: int = 64) -> Iterator[tuple[FaceModel, ShardFolder]]:
        """The model, and shards that a trial may change."""
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            path = shutil.copytree(self.sharded(shards).path, Path(scratch, "shards"))
            yield merge(self.base, folder := ShardFolder(path)), folder


def _covered(photo: FacePhoto) -> FacePhoto:
    crop = photo.crop.copy()
    crop[int(_COVERED_FROM * len(crop)) :] = _GREY
    return replace(photo, crop=crop)
