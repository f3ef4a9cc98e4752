"""LPIPS 0.1 on VGG-16 (Zhang et al., 2018): how far apart two pictures look.

Its authors' package needs torchvision, so only its learned weights are read from there.
"""

import torch
from torch import Tensor
from torch.nn import functional

from audits.concept.judges.base import Judge
from audits.concept.judges.networks import IMAGENET_MEAN, IMAGENET_SPREAD, batches, weights_of
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels, Vectors
from unlearning.files import packaged_file

_SIDE = 256
# The convolutions of each stage, as torchvision numbers them.
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


class PerceptualJudge(Judge):
    name = "LPIPS"

    def __init__(self) -> None:
        try:
            path = packaged_file("lpips", "lpips/weights/v0.1/vgg.pth")
        except InputError:
            raise InputError("It is not installed. Run: pip install --no-deps lpips") from None
        self._importance = torch.load(path, map_location="cpu", weights_only=True)
        self._weights = weights_of("timm/vgg16.tv_in1k", "features.")

    def distances(self, first: Pixels, second: Pixels) -> Vectors:
        sides = (batches(each, _SIDE, IMAGENET_MEAN, IMAGENET_SPREAD) for each in (first, second))
        return torch.cat([self._between(*pair) for pair in zip(*sides, strict=True)]).numpy()

    def _between(self, first: Tensor, second: Tensor) -> Tensor:
        maps, total = torch.cat([first, second]), torch.zeros(len(first))
        for stage, layers in enumerate(_STAGES):
            maps = functional.max_pool2d(maps, 2) if stage else maps
            for layer in layers:
                kernel, bias = (self._weights[f"features.{layer}.{n}"] for n in ("weight", "bias"))
                maps = functional.conv2d(maps, kernel, bias, padding=1).relu()
            ours, theirs = functional.normalize(maps, dim=1).chunk(2)
            weighted = (ours - theirs).square() * self._importance[f"lin{stage}.model.1.weight"]
            total += weighted.sum(dim=1).mean(dim=(1, 2))
        return total
