"""A model's key: a secret orthogonal matrix K. An old template becomes `template @ K`.

Every likeness between new embeddings is as it was, and no old template matches any of them.
"""

import io
import os
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.files import MEGABYTE, read_input

ModelKey = NDArray[np.float64]
"""[dimension, dimension]."""

_TOLERANCE = 1e-4


def new_key(dimension: int) -> ModelKey:
    """Uniform among all rotations and reflections. No seed decides it, so none can give it away."""
    bits = np.frombuffer(os.urandom(8 * dimension**2), np.uint64) >> np.uint64(12)
    axes, triangle = np.linalg.qr(
        scipy.special.ndtri((bits + 0.5) / 2**52).reshape(dimension, dimension)
    )
    # QR's own choice of signs is not uniform.
    return np.asarray(axes * np.sign(np.diag(triangle)))


def migrated(vectors: Vectors, key: ModelKey) -> Vectors:
    if vectors.shape[-1] != len(key):
        raise InputError(
            f"The key is for embeddings of {len(key)} numbers, and these have {vectors.shape[-1]}."
        )
    return np.asarray(vectors @ key, dtype=np.float32)


def checked_key(matrix: NDArray[np.generic]) -> ModelKey:
    if matrix.ndim != 2 or not 1 < len(matrix) == matrix.shape[1] or matrix.dtype.kind != "f":
        raise InputError("A key is a square matrix of real numbers.")
    key = matrix.astype(np.float64)
    if not np.allclose(key @ key.T, np.eye(len(key)), atol=_TOLERANCE):
        raise InputError("The key is not orthogonal, so it is damaged or is no key.")
    return key


def key_file(key: ModelKey) -> bytes:
    np.save(file := io.BytesIO(), key)
    return file.getvalue()


def parse_key(content: bytes) -> ModelKey:
    try:
        matrix = np.lib.format.read_array(io.BytesIO(content))
    except (ValueError, MemoryError):
        raise InputError("The key is damaged, or is not a .npy file.") from None
    return checked_key(matrix)


def read_key(path: Path) -> ModelKey:
    return parse_key(read_input(path, what="key", limit=1024 * MEGABYTE))
