"""Tell whether weights were made from others that are gone, by a few hundred bytes of those.

Two honest runs from one base learn much the same, so their changes share their strongest
directions. The weak directions are mostly each run's own noise, which only its descendants inherit.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from unlearning.face.formats.base import FaceModel

Change = dict[str, tuple[str, float]]
"""By a matrix's shape and place: the signs of random sums of its change, and that change's size."""

_BITS, _FEWEST_BITS, _MATRICES, _SHORTEST_SIDE = 4096, 512, 8, 32
_STRONGEST_SHARE, _WEAKEST, _ROUNDING = 0.25, 1e-3, 1e-6
# A descendant has nearly all of the old change, though less of it shows the more it has added.
_SHARE_IF_AS_LARGE, _SHARE_IF_LARGER = 0.9, 0.72
# A far longer run has as much by its size alone.
_LEAST_COSINE = 0.35


def change_of(model: FaceModel, start: FaceModel | None, secret: int) -> Change:
    """Of the last matrices that differ from `start`'s. Without one, of the weights as they are."""
    earlier, changes = dict(_matrices(start)) if start else {}, dict[str, Tensor]()
    for layer, matrix in reversed(list(_matrices(model))):
        if len(changes) < _MATRICES and (start is None or layer in earlier):
            change = _beyond(matrix, earlier[layer]) if start else matrix.float()
            if change.isfinite().all() and change.norm() > _ROUNDING * matrix.float().norm():
                changes[layer] = change
    return {
        layer: _sketch(each, _BITS // 8 // len(changes) * 8, secret)
        for layer, each in changes.items()
    }


def likeness(new: Change, old: Change) -> tuple[float, float]:
    """The share of the old change that the new one has, and the cosine between them."""
    layers = new.keys() & old.keys()
    differing = [
        (mine ^ theirs).bit_count()
        for layer in layers
        for mine, theirs in zip(*(bytes.fromhex(x[layer][0]) for x in (new, old)), strict=False)
    ]
    if 8 * len(differing) < _FEWEST_BITS:
        return 0, 0
    cosine = float(np.cos(np.pi * np.mean(differing) / 8))
    return cosine * float(np.median([new[layer][1] / old[layer][1] for layer in layers])), cosine


def direction(new: Change, old: Change) -> int:
    """1 if the new change has the old one in it, -1 if it takes that back, and otherwise 0."""
    share, cosine = likeness(new, old)
    if abs(cosine) < _LEAST_COSINE:
        return 0
    least = max(_SHARE_IF_AS_LARGE / max(share / cosine, 1) ** 0.5, _SHARE_IF_LARGER)
    return int(np.sign(cosine) * (abs(share) >= least))


def _matrices(model: FaceModel) -> Iterator[tuple[str, Tensor]]:
    """Not by name, since each export may name them anew."""
    seen = Counter[str]()
    for tensor in model.tensors().values():
        if tensor.dim() > 1 and min((matrix := tensor.flatten(1)).shape) >= _SHORTEST_SIDE:
            seen[shape := "x".join(map(str, matrix.shape))] += 1
            yield f"{shape} {seen[shape]}", matrix


def _beyond(matrix: Tensor, start: Tensor) -> Tensor:
    """Weight decay, and an export that folds in batch statistics, only scale each row."""
    rows, old = matrix.double(), torch.nn.functional.normalize(start.double(), dim=1)
    return (rows - (rows * old).sum(dim=1, keepdim=True) * old).float()


def _sketch(change: Tensor, bits: int, secret: int) -> tuple[str, float]:
    left, strengths, right = torch.linalg.svd(change, full_matrices=False)
    rank = int((strengths > _WEAKEST * strengths[0]).sum())
    weak = slice(int(_STRONGEST_SHARE * rank), rank)
    numbers = (left[:, weak] @ right[weak]).flatten().numpy()
    # A shorter sketch is the start of a longer one.
    drawn = np.random.default_rng(secret).integers(2 * _BITS, size=len(numbers))
    sums = np.bincount(drawn // 2, numbers * (drawn % 2 * 2 - 1), _BITS)[:bits]
    return np.packbits(sums > 0).tobytes().hex(), float(f"{strengths[rank // 2]:.3g}")
