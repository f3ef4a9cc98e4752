"""Embed several people's photos in one batch, which is far quicker than each person's few."""

from collections.abc import Iterable, Sequence

import numpy as np

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, crops_of


class Embedder:
    def __init__(self, model: FaceModel) -> None:
        self._model = model
        self._expected: dict[str, FacePhoto] = {}
        self._embedded: dict[str, Vectors] = {}

    def expect(self, faces: Iterable[FacePhoto]) -> None:
        self._expected |= {face.digest: face for face in faces}

    def __call__(self, faces: Sequence[FacePhoto]) -> Vectors:
        if any(face.digest not in self._embedded for face in faces):
            self.expect(faces)
            batch, self._expected = self._expected, {}
            rows = self._model.embed(crops_of(list(batch.values())))
            self._embedded = dict(zip(batch, self._model.metric.comparable(rows), strict=True))
        return np.stack([self._embedded[face.digest] for face in faces])
