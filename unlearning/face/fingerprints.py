"""Recognise a photo again after it was saved or edited another way.

docs/results.md gives how often copies, and different photos, fall within the limits.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from unlearning.face.arrays import Pixels

NEAR_DUPLICATE_BITS = 20
SAME_SHOT_CORRELATION = 0.99
_SIDE = 64
_FREQUENCIES = 16
_BORDER = 12
_REGISTRATION_STEPS = 12

# Mirroring a picture negates its odd horizontal frequencies.
_MIRROR = np.packbits(np.arange(_FREQUENCIES**2) % 2).view(np.uint64)


def fingerprint(photo: Pixels) -> str:
    """A 256-bit perceptual hash: the signs of the lowest spatial frequencies."""
    spectrum = scipy.fft.dctn(_thumbnail(photo))[:_FREQUENCIES, :_FREQUENCIES]
    return np.packbits(spectrum > 0).tobytes().hex()


class SeenPhotos:
    """Finds a photo that was resized, recompressed, brightened or mirrored."""

    def __init__(self, fingerprints: Iterable[str] = ()) -> None:
        self._bits = _as_rows(fingerprints)

    @classmethod
    def of_bytes(cls, fingerprints: bytes) -> Self:
        """One after another, as `bytes.fromhex` gives each."""
        seen = cls()
        seen._bits = np.frombuffer(fingerprints, dtype=np.uint64).reshape(-1, seen._bits.shape[1])
        return seen

    def add(self, fingerprint: str) -> None:
        self._bits = np.concatenate([self._bits, _as_rows([fingerprint])])

    def distance(self, fingerprint: str) -> int:
        """The fewest bits in which it differs from a photo seen, either way round."""
        return int(self._distances(fingerprint).min(initial=_FREQUENCIES**2))

    def rows_like(self, fingerprint: str) -> list[int]:
        """Which of the photos seen it is, counted in the order in which they came."""
        return list(map(int, np.flatnonzero(self._distances(fingerprint) <= NEAR_DUPLICATE_BITS)))

    def _distances(self, fingerprint: str) -> NDArray[np.uint64]:
        differing = self._bits ^ _as_rows([fingerprint])
        counts = np.bitwise_count(np.stack([differing.T, (differing ^ _MIRROR).T]))
        return np.asarray(counts.sum(axis=1).min(axis=0))

    def __contains__(self, fingerprint: str) -> bool:
        return self.distance(fingerprint) <= NEAR_DUPLICATE_BITS


def shot_correlation(first: Pixels, second: Pixels) -> float:
    """How alike two aligned crops are once laid exactly over each other, either way round.

    Unlike a hash, this survives cropping and tilting, but it needs both photos.
    """
    fixed, moving = (
        scipy.ndimage.gaussian_filter(_thumbnail(crop), 0.7) for crop in (first, second)
    )
    return max(_registered_correlation(fixed, image) for image in (moving, moving[:, ::-1]))


def _registered_correlation(fixed: NDArray[np.float64], moving: NDArray[np.float64]) -> float:
    """Fit a shift, turn and zoom by Gauss-Newton steps (Lucas and Kanade, 1981)."""
    rows, columns = np.mgrid[_BORDER : _SIDE - _BORDER, _BORDER : _SIDE - _BORDER].reshape(2, -1)
    target = fixed[rows, columns]
    down, across = rows - _SIDE / 2, columns - _SIDE / 2
    one, zero = np.ones_like(down), np.zeros_like(down)
    motions = np.array([[one, zero], [zero, one], [down, across], [across, -down]])
    slopes = np.array(np.gradient(fixed))[:, rows, columns]
    # The last two columns absorb contrast and brightness.
    solver = np.linalg.pinv(np.column_stack([*(motions * slopes).sum(axis=1), target, one]))
    points = np.array([rows, columns], dtype=np.float64)
    for _ in range(_REGISTRATION_STEPS):
        sampled = scipy.ndimage.map_coordinates(moving, points, order=1, mode="nearest")
        *motion, contrast, _brightness = solver @ sampled
        points -= np.tensordot(motion, motions, axes=1) / max(contrast, 0.25)
    sampled, target = sampled - sampled.mean(), target - target.mean()
    return float(sampled @ target / (np.linalg.norm(sampled) * np.linalg.norm(target) + 1e-9))


def _thumbnail(photo: Pixels) -> NDArray[np.float64]:
    grey = Image.fromarray(photo).convert("L")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), dtype=np.float64)


def _as_rows(fingerprints: Iterable[str]) -> NDArray[np.uint64]:
    packed = np.frombuffer(bytes.fromhex("".join(fingerprints)), dtype=np.uint64)
    return packed.reshape(-1, _FREQUENCIES**2 // 64)
