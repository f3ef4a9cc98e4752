"""Models that were fine-tuned from one base share its frozen layers, which need run only once."""

import copy
import hashlib
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.onnx_model import OnnxModel
from unlearning.face.formats.split import SplitNetwork, in_batches
from unlearning.face.settings import Cut

_MOST_KEPT, _WORTH_A_SPLIT = 60_000, 64
_kept: dict[tuple[bytes, bytes], Tensor] = {}


class SharedFront(OnnxModel):
    """Computes what its file does. A front is known by what it makes of one image of noise."""

    @classmethod
    def of(cls, model: FaceModel) -> "SharedFront":
        return cls(model.content, model.profile)

    def embed_natively(self, crops: Pixels) -> Vectors:
        return super().embed(crops)

    def embed(self, crops: Pixels) -> Vectors:
        if len(crops) < _WORTH_A_SPLIT:
            return super().embed(crops)
        network = self.split("late")
        return in_batches(network, network.activations(crops)).numpy()

    def _split(self, layers: Cut) -> SplitNetwork:
        network = super()._split(layers)
        if layers != "all":
            front = _digest(network.activations(self.crop_shape.noise(1)).numpy())
            # Not the bound method, whose cycle would keep each network until a collection.
            compute = copy.copy(network).activations
            network.activations = partial(_remembered, compute, front)  # type: ignore[method-assign]
        return network


def _remembered(activations: Callable[[Pixels], Tensor], front: bytes, crops: Pixels) -> Tensor:
    if len(_kept) > _MOST_KEPT:
        _kept.clear()
    keys = [(front, _digest(crop)) for crop in crops]
    if new := [row for row, key in enumerate(keys) if key not in _kept]:
        _kept.update(zip((keys[row] for row in new), activations(crops[new]), strict=True))
    return torch.stack([_kept[key] for key in keys])


def _digest(values: Pixels | Vectors) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
