import numpy as np

from unlearning.face.formats.taps import Observation


class Recorded:
    """A model that answers from a table, so that its outputs can be set at will."""

    format = "table"

    def __init__(self, model, faces, seen, sha256="0" * 64):
        self.crop_shape, self.metric, self.rule = model.crop_shape, model.metric, model.rule
        self.sha256, self._model = sha256, model
        self._rows = {face.crop.tobytes(): row for row, face in enumerate(faces)}
        self._seen = seen if isinstance(seen, Observation) else Observation(np.float32(seen), {})

    def depths(self):
        return self._seen.inner.keys()

    def observe(self, crops, depths):
        rows = [self._rows[crop.tobytes()] for crop in crops]
        inner = {depth: seen[rows] for depth, seen in self._seen.inner.items() if depth in depths}
        return Observation(self._seen.embeddings[rows], inner)

    def embed(self, crops):
        """Faces that are not in the table, such as reconstructions, go to the real model."""
        if crops[0].tobytes() not in self._rows:
            return self._model.embed(crops)
        return self.observe(crops, ()).embeddings

    embed_natively = embed
