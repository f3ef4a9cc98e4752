"""Plausible other photos of the same face."""

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.arrays import Pixels


def augment(crops: Pixels, generator: torch.Generator) -> Pixels:
    """Mirror, warp and relight each crop at random."""
    images = torch.tensor(crops).permute(0, 3, 1, 2).float()
    count = len(images)

    def jitter(limit: float, *shape: int) -> Tensor:
        return limit * (2 * torch.rand(count, *shape, generator=generator) - 1)

    matrix = torch.eye(2, 3) + jitter(0.08, 2, 3)
    matrix[:, 0] *= jitter(1, 1).sign()
    grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
    # A smooth random field stands in for a change of pose or expression.
    size = images.shape[2:]
    grid += functional.interpolate(jitter(0.05, 2, 4, 4), size, mode="bicubic").permute(0, 2, 3, 1)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    light = 1 + functional.interpolate(jitter(0.3, 1, 2, 2), size, mode="bilinear")
    images = images * light + jitter(20, 1, 1, 1)
    return images.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()
