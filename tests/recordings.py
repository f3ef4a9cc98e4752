from functools import cache

import numpy as np

from audits.face.copies import COPIES
from unlearning.face.formats.taps import Observation


@cache
def _copies(face):
    return [hash(form.of(face.crop[None]).tobytes()) for form in COPIES]


class Recorded:
    """A model that answers from a table, so that its outputs can be set at will.

    A mirrored or altered copy that has no row of its own gets the photo's.
    """

    format, obstacle = "table", "it has no weights."

    def __init__(self, model, faces, seen, sha256="0" * 64):
        self.crop_shape, self.metric, self.rule = model.crop_shape, model.metric, model.rule
        self.sha256, self._model = sha256, model
        self._rows = {copy: row for row, face in enumerate(faces) for copy in _copies(face)}
        self._rows |= {hash(face.crop.tobytes()): row for row, face in enumerate(faces)}
        self._seen = seen if isinstance(seen, Observation) else Observation(np.float32(seen), {})

    def depths(self):
        return self._seen.inner.keys()

    def observe(self, crops, depths):
        rows = [self._rows[hash(crop.tobytes())] for crop in crops]
        inner = {depth: seen[rows] for depth, seen in self._seen.inner.items() if depth in depths}
        return Observation(self._seen.embeddings[rows], inner)

    def embed(self, crops):
        """Faces that are not in the table, such as reconstructions, go to the real model."""
        if hash(crops[0].tobytes()) not in self._rows:
            return self._model.embed(crops)
        return self.observe(crops, ()).embeddings

    embed_natively = embed


class Remembering:
    """A real model that looks at each photo once, however many audits ask."""

    def __init__(self, model):
        self._model, self._seen = model, {}

    def __getattr__(self, name):
        return getattr(self._model, name)

    def observe(self, crops, depths):
        if new := [crop for crop in crops if crop.tobytes() not in self._seen]:
            seen = self._model.observe(np.stack(new), depths)
            for row, crop in enumerate(new):
                inner = {depth: rows[row : row + 1] for depth, rows in seen.inner.items()}
                self._seen[crop.tobytes()] = Observation(seen.embeddings[row : row + 1], inner)
        return Observation.joined([self._seen[crop.tobytes()] for crop in crops])
