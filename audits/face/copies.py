"""The forms in which the audit shows a training photo, since an erasure may fit its exact pixels.

Nothing here is random, so anybody who has the photos gets the same copies.
"""

from enum import IntEnum

import numpy as np
from PIL import Image, ImageOps

from unlearning.face.arrays import Pixels

# The enlargement hides the corners that the turn leaves empty.
_DEGREES, _ENLARGEMENT, _GAMMA = 4, 1.08, 1.25


class Form(IntEnum):
    """Caches are keyed by these numbers, so a form that changes needs a new one."""

    ORIGINAL = 0
    MIRRORED = 1
    ALTERED = 2

    @property
    def words(self) -> str:
        return f"{self.name.lower()} copies" if self else "the photos as they are"

    def of(self, crops: Pixels) -> Pixels:
        """[photos, height, width, colours], as `crops` are."""
        if self is Form.ORIGINAL:
            return crops
        change = ImageOps.mirror if self is Form.MIRRORED else _altered
        return np.stack([np.asarray(change(Image.fromarray(crop))) for crop in crops])


COPIES = (Form.MIRRORED, Form.ALTERED)


def _altered(image: Image.Image) -> Image.Image:
    """Turned, enlarged and darkened, each a little."""
    left, top = (side * (1 - 1 / _ENLARGEMENT) / 2 for side in image.size)
    middle = (left, top, image.width - left, image.height - top)
    turned = image.rotate(_DEGREES, Image.Resampling.BILINEAR)
    enlarged = turned.resize(image.size, Image.Resampling.BILINEAR, middle)
    return enlarged.point(lambda level: round(255 * (level / 255) ** _GAMMA))
