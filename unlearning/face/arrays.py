"""Names for the arrays that the face code passes around."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB: [height, width, 3], or [photos, height, width, 3]."""

Vectors = NDArray[np.float32]
"""Embeddings: [dimension], or [photos, dimension]."""


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
