"""What one model makes of the audit's photos."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from audits.face.copies import Form
from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.formats.taps import Observation
from unlearning.face.keys import ModelKey, migrated
from unlearning.face.people import FacePhoto, crops_of
from unlearning.progress import Progress, chunks

OUTPUT = 0
"""The key of the embeddings among the taps' depths."""

Cache = dict[str, dict[FacePhoto, dict[int, Vectors]]]
"""By a model's hash, each photo's features at each tap and the output. It is personal data.

The photo's own are under the tap's depth, and those of its copies under keys beyond any depth.
"""

_KEYS_OF_A_FORM = 1_000_000
_CHUNK = 128
_RUNTIME_PHOTOS = 5


@dataclass(frozen=True)
class Sightings:
    """`rows` gives each photo's row in `observation`. `copies` are of the line-up alone."""

    rows: dict[FacePhoto, int]
    observation: Observation
    copies: Mapping[Form, "Sightings"] = field(default_factory=dict)

    @property
    def by_depth(self) -> dict[int, Vectors]:
        return {**self.observation.inner, OUTPUT: self.observation.embeddings}

    def rows_of(self, photos: Sequence[FacePhoto]) -> list[int]:
        return [self.rows[photo] for photo in photos]

    def with_key_undone(self, key: ModelKey) -> "Sightings":
        seen = self.observation
        return Sightings(
            self.rows,
            Observation(migrated(seen.embeddings, key.T), seen.inner),
            {form: each.with_key_undone(key) for form, each in self.copies.items()},
        )


def look(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    depths: Collection[int],
    stage: str,
    progress: Progress,
    cache: Cache | None = None,
    form: Form = Form.ORIGINAL,
) -> Sightings:
    held = {} if cache is None else cache.setdefault(model.sha256, {})
    wanted = [OUTPUT, *(depth for depth in model.depths() if depth in depths)]
    keys = {layer: form * _KEYS_OF_A_FORM + layer for layer in wanted}
    new = [photo for photo in photos if not held.get(photo, {}).keys() >= set(keys.values())]
    for chunk in chunks(new, _CHUNK, stage, progress):
        seen = model.observe(form.of(crops_of(chunk)), depths)
        layers = {OUTPUT: seen.embeddings, **seen.inner}
        if not all(np.isfinite(rows).all() for rows in layers.values()):
            raise InputError("A model's output holds NaN or infinity, so it cannot be audited.")
        for row, photo in enumerate(chunk):
            found = {keys[layer]: rows[row] for layer, rows in layers.items()}
            held[photo] = held.get(photo, {}) | found
    inner = {layer: np.stack([held[photo][keys[layer]] for photo in photos]) for layer in keys}
    rows = {photo: row for row, photo in enumerate(photos)}
    return Sightings(rows, Observation(inner.pop(OUTPUT), inner))


def check_runtime(model: FaceModel, seen: Sightings, photos: Sequence[FacePhoto]) -> None:
    """The findings must speak of the file as its owner will run it."""
    photos = photos[-_RUNTIME_PHOTOS:]
    ours = seen.observation.embeddings[seen.rows_of(photos)]
    if not outputs_agree(ours, model.embed_natively(crops_of(photos))):
        raise InputError(f"Vestige and {model.format} disagree on the model's output.")
