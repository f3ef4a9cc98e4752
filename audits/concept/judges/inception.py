"""FID (Heusel et al., 2017): how far apart two sets of pictures lie, in Inception v3's features.

The weights are torchvision's, and not TensorFlow's, so published figures are not comparable.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from audits.concept.judges.base import Judge
from audits.concept.judges.networks import batches, weights_of
from unlearning.face.arrays import Pixels, Vectors

_SIDE, _HALF = 299, (0.5, 0.5, 0.5)
# Each block's branches, and the number of convolutions in each. 0 is one without a number.
_MIXING = {"1x1": 0, "5x5": 2, "3x3dbl": 3}, {"1x1": 0, "7x7": 3, "7x7dbl": 5}
_SHRINKING = {"3x3": 0, "3x3dbl": 3}, {"3x3": 2, "7x7x3": 4}


def frechet_distance(first: Vectors, second: Vectors) -> float:
    """Between the Gaussians that fit two sets of rows."""
    sets = [rows.astype(np.float64) for rows in (first, second)]
    # Each covariance is RᵀR, so the trace of the root of their product is a nuclear norm.
    ours, theirs = (np.linalg.qr((s - s.mean(axis=0)) / np.sqrt(len(s) - 1)).R for s in sets)
    spread = (ours**2).sum() + (theirs**2).sum() - 2 * np.linalg.norm(ours @ theirs.T, "nuc")
    return max(0.0, float(((sets[0].mean(axis=0) - sets[1].mean(axis=0)) ** 2).sum() + spread))


class InceptionJudge(Judge):
    name = "FID"

    def __init__(self) -> None:
        self.weights = weights_of("timm/inception_v3.tv_in1k")

    def statistics(self, pictures: Pixels) -> Vectors:
        return torch.cat([self._pooled(b) for b in batches(pictures, _SIDE, _HALF, _HALF)]).numpy()

    def _pooled(self, maps: Tensor) -> Tensor:
        maps = self._unit(maps, "Conv2d_1a_3x3", stride=2)
        maps = self._unit(self._unit(maps, "Conv2d_2a_3x3", pads=False), "Conv2d_2b_3x3")
        maps = self._unit(functional.max_pool2d(maps, 3, 2), "Conv2d_3b_1x1")
        maps = functional.max_pool2d(self._unit(maps, "Conv2d_4a_3x3", pads=False), 3, 2)
        for blocks, mixing, last, shrinking in zip(
            (("5b", "5c", "5d"), ("6b", "6c", "6d", "6e")),
            _MIXING,
            ("6a", "7a"),
            _SHRINKING,
            strict=True,
        ):
            for block in blocks:
                parts = [self._branch(maps, block, *branch) for branch in mixing.items()]
                maps = torch.cat([*parts, self._averaged(maps, block)], dim=1)
            parts = [self._branch(maps, last, *branch, stride=2) for branch in shrinking.items()]
            maps = torch.cat([*parts, functional.max_pool2d(maps, 3, 2)], dim=1)
        for block in ("7b", "7c"):
            parts = [self._branch(maps, block, "1x1", 0)]
            for name, depth in (("3x3", 1), ("3x3dbl", 2)):
                stem = self._branch(maps, block, name, depth)
                parts += [
                    self._unit(stem, f"Mixed_{block}.branch{name}_{depth + 1}{n}") for n in "ab"
                ]
            maps = torch.cat([*parts, self._averaged(maps, block)], dim=1)
        return maps.mean(dim=(2, 3))

    def _branch(self, maps: Tensor, block: str, name: str, depth: int, stride: int = 1) -> Tensor:
        *early, last = [f"_{number}" for number in range(1, depth + 1)] or [""]
        for number in early:
            maps = self._unit(maps, f"Mixed_{block}.branch{name}{number}")
        return self._unit(maps, f"Mixed_{block}.branch{name}{last}", stride=stride)

    def _averaged(self, maps: Tensor, block: str) -> Tensor:
        return self._unit(functional.avg_pool2d(maps, 3, 1, 1), f"Mixed_{block}.branch_pool")

    def _unit(self, maps: Tensor, name: str, *, stride: int = 1, pads: bool = True) -> Tensor:
        kernel, padding = self.weights[f"{name}.conv.weight"], "same" if pads and stride == 1 else 0
        maps = functional.conv2d(maps, kernel, stride=stride, padding=padding)
        mean, variance, scale, shift = (
            self.weights[f"{name}.bn.{n}"]
            for n in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(maps, mean, variance, scale, shift, eps=1e-3).relu()
