"""Where a model expects the face to lie in its input."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from unlearning.face.arrays import Pixels
from unlearning.face.profile import Alignment

Points = NDArray[np.complex128]
"""Landmarks as x + iy, so that a turn and a zoom are one multiplication."""

# ArcFace's places for the eyes, the nose's tip and the mouth's corners, in a crop of 112 pixels.
ARCFACE_POINTS: Points = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j,
     70.7299 + 92.2041j]
)  # fmt: skip
# Where dlib's five (the eyes' corners and the nose's base) lie in that crop, on average.
DLIB_POINTS: Points = np.array(
    [80.5 + 53.4j, 66.3 + 53.7j, 30.5 + 53.6j, 44.6 + 53.8j, 55.7 + 79.7j]
)


@dataclass(frozen=True)
class CropShape:
    height: int
    width: int
    alignment: Alignment

    @property
    def eye_line(self) -> float:
        """As a share of the height."""
        return 0.30 if self.alignment == "dlib" else self._line(0)

    @property
    def mouth_line(self) -> float:
        return 0.67 if self.alignment == "dlib" else self._line(3)

    def place(self, points: Points) -> Points:
        """Carry points from the crop of 112 pixels into this one."""
        # InsightFace fills a crop of 128 pixels with more background, not with a larger face.
        roomy = self.height == self.width and self.height % 128 == 0 and self.height % 112 != 0
        zoom = self.height / (128 if roomy else 112)
        return points * zoom + (self.width - 112 * zoom) / 2

    def noise(self, photos: int) -> Pixels:
        """Crops that show nobody, and are the same every time."""
        size = (photos, self.height, self.width, 3)
        return np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)

    def _line(self, landmark: int) -> float:
        return float(self.place(ARCFACE_POINTS)[landmark].imag / self.height)


DLIB_CROP = CropShape(150, 150, "dlib")


def warp(photo: Pixels, found: Points, wanted: Points, shape: CropShape) -> Pixels:
    """Shift, turn and zoom the photo so that the landmarks come closest to their places."""
    terms = np.column_stack([found, np.ones(len(found))])
    zoom, shift = np.linalg.lstsq(terms, shape.place(wanted), rcond=None)[0]
    # Pillow wants the map from the crop back to the photo, and puts a pixel's centre at 0.5.
    back, half = 1 / zoom, 0.5 + 0.5j
    origin = half - back * (shift + half)
    matrix = (back.real, -back.imag, origin.real, back.imag, back.real, origin.imag)
    crop = Image.fromarray(photo).transform(
        (shape.width, shape.height), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
    return np.array(crop)
