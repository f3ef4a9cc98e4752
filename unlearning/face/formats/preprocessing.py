"""From a crop's bytes to a network's input."""

import torch
from torch import Tensor, nn

from unlearning.errors import InputError
from unlearning.face.crops import DLIB_CROP, CropShape
from unlearning.face.profile import Alignment, Profile

USUAL_SIZE = (112, 112)
_INSIGHTFACE_LEVEL = 127.5


class Preprocessing(nn.Module):
    """[photos, height, width, 3] from 0 to 255, to floats.

    A network that normalises its own input gets black as 0, and white as `white`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, profile: Profile, *, white: int | None = None, channels_last: bool = False
    ) -> None:
        super().__init__()
        mean, std = (0.0, 255 / white) if white else (_INSIGHTFACE_LEVEL, _INSIGHTFACE_LEVEL)
        self.register_buffer("mean", torch.tensor(profile.mean or mean), persistent=False)
        self.register_buffer("std", torch.tensor(profile.std or std), persistent=False)
        self._reverses = profile.channels == "bgr"
        self._channels_last = channels_last

    def forward(self, crops: Tensor) -> Tensor:
        levels = ((crops.flip(3) if self._reverses else crops).float() - self.mean) / self.std
        return levels if self._channels_last else levels.permute(0, 3, 1, 2)


def crop_shape(profile: Profile, fixed_size: tuple[int, int] | None) -> CropShape:
    """`fixed_size` is the height and width that the file itself demands, if it does."""
    height, width = fixed_size or profile.size or USUAL_SIZE
    if profile.size not in (None, (height, width)):
        raise InputError(f"The model takes crops {height} high and {width} wide, and no others.")
    # Only dlib's network takes 150 pixels.
    usual: Alignment = (
        "dlib" if (height, width) == (DLIB_CROP.height, DLIB_CROP.width) else "arcface"
    )
    shape = CropShape(height, width, profile.alignment or usual)
    if shape.alignment == "dlib" and height != width:
        raise InputError("dlib's alignment makes only square crops.")
    return shape
