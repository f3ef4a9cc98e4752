"""What one model makes of the audit's photos."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.formats.taps import Observation
from unlearning.face.keys import Key, migrated
from unlearning.face.people import FacePhoto, crops_of
from unlearning.progress import Progress

_CHUNK = 128
_RUNTIME_PHOTOS = 5


@dataclass(frozen=True)
class Sightings:
    """`rows` gives each photo's row in `observation`."""

    rows: dict[FacePhoto, int]
    observation: Observation

    def rows_of(self, photos: Sequence[FacePhoto]) -> list[int]:
        return [self.rows[photo] for photo in photos]

    def with_key_undone(self, key: Key) -> "Sightings":
        seen = self.observation
        return Sightings(self.rows, Observation(migrated(seen.embeddings, key.T), seen.inner))


def look(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    depths: Collection[int],
    stage: str,
    progress: Progress,
) -> Sightings:
    chunks = []
    for start in range(0, len(photos), _CHUNK):
        chunks.append(model.observe(crops_of(photos[start : start + _CHUNK]), depths))
        progress(stage, min(1, (start + _CHUNK) / len(photos)))
    seen = Observation.joined(chunks)
    if not all(np.isfinite(rows).all() for rows in (seen.embeddings, *seen.inner.values())):
        raise InputError("A model's output holds NaN or infinity, so it cannot be audited.")
    return Sightings({photo: row for row, photo in enumerate(photos)}, seen)


def check_runtime(model: FaceModel, seen: Sightings, photos: Sequence[FacePhoto]) -> None:
    """The findings must speak of the file as its owner will run it."""
    photos = photos[-_RUNTIME_PHOTOS:]
    ours = seen.observation.embeddings[seen.rows_of(photos)]
    if not outputs_agree(ours, model.embed_natively(crops_of(photos))):
        raise InputError(f"Vestige and {model.format} disagree on the model's output.")
