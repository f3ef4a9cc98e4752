"""The one split of Labeled Faces in the Wild that every benchmark uses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from audits.face.pairs import CENTRAL_FACE, with_central_face
from unlearning.face.alignment import DlibAligner
from unlearning.face.crop_cache import CropCache
from unlearning.face.crops import CropShape
from unlearning.face.manifest import Listing, load_photos, read_folder
from unlearning.face.people import FacePhoto, Use
from unlearning.progress import Progress

_MANY_PHOTOS = 8
_DEVELOPMENT, _EVALUATION, _FURTHER_MEMBERS = 30, 50, 728
KNOWN_PHOTOS, _MOST_PHOTOS = 5, 15
_BYSTANDERS, _ONLOOKERS, _ENROLLED = 500, 3000, 300


@dataclass(frozen=True)
class Split:
    """People with one photo have no role. `bystanders` of them give the population's mean, and
    `onlookers` fill a decoder's pool. The `enrolled` have a few photos, and were never trained on.
    """

    development: list[str]
    evaluation: list[str]
    listings: list[Listing]
    bystanders: list[Listing]
    onlookers: list[Listing]
    enrolled: list[Listing]


def paths_by_person(folder: Path) -> dict[str, list[Path]]:
    paths: dict[str, list[Path]] = {}
    for listing in read_folder(folder):
        paths.setdefault(listing.person, []).append(listing.path)
    return paths


def split(folder: Path) -> Split:
    paths, random = paths_by_person(folder), np.random.default_rng(0)

    def shuffled(fewest: int, most: float) -> list[str]:
        names = sorted(name for name, theirs in paths.items() if fewest <= len(theirs) <= most)
        return [names[row] for row in random.permutation(len(names))]

    often, seldom, once = (
        shuffled(_MANY_PHOTOS, np.inf),
        shuffled(2, _MANY_PHOTOS - 1),
        shuffled(1, 1),
    )
    members, listings = often[: _DEVELOPMENT + _EVALUATION], []
    for name in often + seldom[:_FURTHER_MEMBERS]:
        theirs = [paths[name][row] for row in random.permutation(len(paths[name]))][:_MOST_PHOTOS]
        # Everyone with three photos or more keeps a probe.
        known = min(KNOWN_PHOTOS, max(2, len(theirs) - 1))
        for number, path in enumerate(theirs):
            use = Use.TRAIN if number < known else Use.HOLDOUT
            is_reference = name in often and name not in members
            listings.append(Listing(None, path, name, Use.REFERENCE if is_reference else use))
    bystanders = [Listing(None, paths[name][0], name, Use.REFERENCE) for name in once[:_BYSTANDERS]]
    onlookers = [Listing(None, paths[name][0], name, Use.ENROLLED) for name in once[:_ONLOOKERS]]
    enrolled = [
        Listing(None, path, name, Use.ENROLLED)
        for name in seldom[_FURTHER_MEMBERS:][:_ENROLLED]
        for path in paths[name][:KNOWN_PHOTOS]
    ]
    subjects = members[:_DEVELOPMENT], members[_DEVELOPMENT:]
    return Split(*subjects, listings, bystanders, onlookers, enrolled)


def crop_cache(work: Path, shape: CropShape) -> CropCache:
    return CropCache(work, shape, f"dlib{CENTRAL_FACE}")


def faces(
    listings: list[Listing], work: Path, shape: CropShape, progress: Progress
) -> list[FacePhoto]:
    align = with_central_face(DlibAligner(shape))
    return load_photos(listings, align, progress, cache=crop_cache(work, shape))
