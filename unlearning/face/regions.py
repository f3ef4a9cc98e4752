"""Show a model one part of a face at a time."""

from collections.abc import Mapping

import numpy as np

from unlearning.face.arrays import Pixels
from unlearning.face.crops import CropShape
from unlearning.face.settings import RegionSet

# Top and bottom of each band, where the eyes are at 0 and the mouth at 1.
REGIONS: Mapping[RegionSet, Mapping[str, tuple[float, float]]] = {
    "halves": {"upper": (-2.0, 0.55), "lower": (0.3, 3.0)},
    "features": {"eyes": (-0.45, 0.35), "nose": (0.15, 0.8), "mouth": (0.7, 1.5)},
}
_GREY = 128


def region_crops(crops: Pixels, shape: CropShape, regions: RegionSet) -> dict[str, Pixels]:
    """For each region, the crops with everything else painted grey."""
    heights = (np.arange(shape.height) + 0.5) / shape.height
    positions = (heights - shape.eye_line) / (shape.mouth_line - shape.eye_line)
    return {
        name: np.where(((top <= positions) & (positions < bottom))[:, None, None], crops, _GREY)
        for name, (top, bottom) in REGIONS[regions].items()
    }
