"""Verification accuracy on listed pairs, by LFW's protocol (Huang et al., 2007)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import dlib
import numpy as np
from numpy.typing import NDArray

from audits.findings import Record
from unlearning.errors import InputError
from unlearning.face.alignment import Aligner, DetectingAligner, NoFaceError
from unlearning.face.arrays import Pixels
from unlearning.face.crop_cache import CropCache
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing, load_photos
from unlearning.face.people import Use, crops_of
from unlearning.files import MEGABYTE, read_input
from unlearning.progress import Progress, chunks, silent
from unlearning.readers.encodings import decode_text
from unlearning.readers.tables import clean_cell

CENTRAL_FACE = ", or the central face"
"""Marks a cache of crops made `with_central_face`."""

_CHUNK = 256
# Where LFW's own detector put the face, as shares of the photo's side.
_FACE_FROM, _FACE_TO = 0.29, 0.71


@dataclass(frozen=True)
class Pair:
    fold: int
    first: Listing
    second: Listing


class PairAccuracy(Record):
    accuracy: float
    standard_error: float
    pairs: int
    folds: int

    def __str__(self) -> str:
        return (
            f"Accuracy {self.accuracy:.2%} (standard error {self.standard_error:.2%}) "
            f"on {self.pairs:,} pairs in {self.folds} folds"
        )


def read_pairs(path: Path, photos: Path, encoding: str | None = None) -> list[Pair]:
    """A header gives the folds and each fold's pairs of either kind; a line gives a pair."""
    text = decode_text(read_input(path, what="list of pairs", limit=16 * MEGABYTE), path, encoding)
    lines = [
        (number, cells)
        for number, line in enumerate(text.splitlines(), start=1)
        if (cells := clean_cell(line).split())
    ]
    if not lines or len(lines[0][1]) != 2 or not all(map(str.isdecimal, lines[0][1])):
        raise InputError(f"{path} does not begin with the number of folds and of pairs in each.")
    folds, each = map(int, lines[0][1])
    if folds < 2 or not 0 < len(lines) - 1 == 2 * folds * each:
        raise InputError(
            f"{path} promises {folds} folds of {2 * each} pairs, and has {len(lines) - 1}."
        )
    pairs = []
    for position, (number, cells) in enumerate(lines[1:]):
        if len(cells) == 3:
            cells.insert(2, cells[0])
        if len(cells) != 4 or not (cells[1].isdecimal() and cells[3].isdecimal()):
            raise InputError(f"{path}: line {number} is not 'name 1 2' or 'name 1 other 2'.")
        first, second = (
            Listing(number, photos / name / f"{name}_{int(index):04}.jpg", name, Use.REFERENCE)
            for name, index in (cells[:2], cells[2:])
        )
        pairs.append(Pair(position // (2 * each), first, second))
    return pairs


def pair_accuracy(
    model: FaceModel,
    pairs: Sequence[Pair],
    align: Aligner,
    *,
    leave_out: Collection[str] = (),
    cache: CropCache | None = None,
    progress: Progress = silent,
) -> PairAccuracy:
    """`leave_out` names people who were trained on, and whose pairs would flatter the model."""
    pairs = [
        p for p in pairs if p.first.person not in leave_out and p.second.person not in leave_out
    ]
    folds = np.array([pair.fold for pair in pairs])
    if len(set(folds)) < 2:
        raise InputError("Too few pairs are left once the people trained on are left out.")
    listings = {side.path: side for pair in pairs for side in (pair.first, pair.second)}
    photos = load_photos(list(listings.values()), with_central_face(align), progress, cache=cache)
    batches = chunks(photos, _CHUNK, "Embedding", progress)
    embedded = [row for batch in batches for row in model.embed(crops_of(batch))]
    of = dict(zip(listings, embedded, strict=True))
    likeness = [
        model.metric.likeness(of[p.first.path][None], of[p.second.path][None]) for p in pairs
    ]
    same = np.array([pair.first.person == pair.second.person for pair in pairs])
    scores = fold_accuracies(np.ravel(likeness), same, folds)
    return PairAccuracy(
        accuracy=float(scores.mean()),
        standard_error=float(scores.std(ddof=1) / np.sqrt(len(scores))),
        pairs=len(pairs),
        folds=len(scores),
    )


def fold_accuracies(
    likeness: NDArray[np.float64], same: NDArray[np.bool_], folds: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Each fold's accuracy at the threshold that is best on all the others."""
    accuracies = []
    for fold in np.unique(folds):
        rest = folds != fold
        values, positions = np.unique(likeness[rest], return_inverse=True)
        # Raising the threshold past a value gains its impostors and loses its genuine pairs.
        gains = np.cumsum([0, *np.bincount(positions, np.where(same[rest], -1, 1))])
        thresholds = [-np.inf, *(values[:-1] + values[1:]) / 2, np.inf]
        accuracies.append(np.mean((likeness[~rest] > thresholds[gains.argmax()]) == same[~rest]))
    return np.array(accuracies)


def with_central_face(align: Aligner) -> Aligner:
    """Every LFW photo has its face in the middle, so a missed one drops no pair."""

    def aligned(photo: Pixels) -> Pixels:
        try:
            return align(photo)
        except NoFaceError:
            if not isinstance(align, DetectingAligner):
                raise
            size = photo.shape[1::-1]
            corners = (int(side * share) for share in (_FACE_FROM, _FACE_TO) for side in size)
            return align.crop_within(photo, dlib.rectangle(*corners))

    return aligned
