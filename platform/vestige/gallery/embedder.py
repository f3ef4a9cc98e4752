"""Embed several people's photos in one batch, which is far quicker than each person's few."""

from collections.abc import Iterable, Sequence

import numpy as np

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto


class Embedder:
    def __init__(self, model: FaceModel) -> None:
        self._model = model
        self._expected: dict[str, FacePhoto] = {}
        self._embedded: dict[str, Vectors] = {}

    def expect(self, faces: Iterable[FacePhoto]) -> None:
        self._expected |= {face.digest: face for face in faces}

    def __call__(self, faces: Sequence[FacePhoto]) -> list[Vectors]:
        """As `embed_all` gives them."""
        if any(face.digest not in self._embedded for face in faces):
            self.expect(faces)
            batch, self._expected = self._expected, {}
            rows = embed_all(self._model, list(batch.values()))
            self._embedded = dict(zip(batch, rows, strict=True))
        return [self._embedded[face.digest] for face in faces]


def embed_all(model: FaceModel, photos: Sequence[FacePhoto]) -> list[Vectors]:
    """For each photo, the vectors of all its faces, the main one first."""
    crops = [crop for photo in photos for crop in (photo.crop, *photo.others)]
    rows = model.metric.comparable(model.embed(np.stack(crops)))
    return np.split(rows, np.cumsum([1 + len(photo.others) for photo in photos])[:-1])
