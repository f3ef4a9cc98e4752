"""A shard's change from the base, and the model that the shards' mean change gives."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

from unlearning.errors import DivergedError, InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.shards.index import ShardRecipe
from unlearning.face.shards.store import ShardStore

_LEVELS = 127
_STEP = " step"


def packed(base: FaceModel, trained: FaceModel, recipe: ShardRecipe) -> bytes:
    """A byte for each weight that changed. The only shard of a model is that model's own file."""
    old, new = base.tensors(), trained.tensors()
    if recipe.shards == 1 and trained.format == base.format:
        return trained.content
    if {n: t.shape for n, t in old.items()} != {n: t.shape for n, t in new.items()}:
        raise InputError(
            "A trained shard must be saved as the base is, with tensors of the same names and "
            "shapes, and no classifier of its own."
        )
    stored = {}
    for name, weights in new.items():
        if weights.is_floating_point() and not torch.equal(weights, old[name]):
            change = weights.float() - old[name].float()
            # Eight bits of step times eight of level is exact in float32, on any processor.
            step = (change.abs().max() / _LEVELS).bfloat16().float()
            if not step.isfinite():
                raise DivergedError("A trained shard holds NaN or infinity.")
            stored[name] = (change / step).nan_to_num().round().clamp(-_LEVELS, _LEVELS).char()
            stored[name + _STEP] = step
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in stored.items()})


def unpacked(base: FaceModel, content: bytes, recipe: ShardRecipe) -> dict[str, Tensor]:
    """The change, by the tensors' names."""
    if recipe.shards > 1:
        return {name: levels * step for name, (levels, step) in _parts(content).items()}
    old, new = base.tensors(), base.rewritten(content).tensors()
    return {
        name: new[name].float() - weights.float()
        for name, weights in old.items()
        if weights.is_floating_point() and name in new and new[name].shape == weights.shape
    }


def mean_change(store: ShardStore) -> dict[str, Tensor]:
    """Over the shards that have weights, in their order, so that history changes no byte."""
    trained = [shard.weights_sha256 for shard in store.index.shards if shard.weights_sha256]
    total: dict[str, Tensor] = {}
    for sha256 in trained:
        for name, (levels, step) in _parts(store.read(sha256)).items():
            if name not in total:
                total[name] = torch.zeros(levels.shape)
            total[name].add_(levels, alpha=step)
    return {name: summed / len(trained) for name, summed in total.items()}


def moved(base: FaceModel, change: Mapping[str, Tensor], scale: float) -> FaceModel:
    old = base.tensors()
    weights = {name: old[name].float() + change[name] * scale for name in sorted(change)}
    return base.rewritten(base.with_weights(weights))


def merge(base: FaceModel, store: ShardStore) -> FaceModel:
    """`base + scale * mean(shard - base)`."""
    recipe, first = store.index.recipe, store.index.shards[0].weights_sha256
    if base.sha256 != recipe.base_sha256:
        raise InputError(f"This base is not the one that {store} was trained from.")
    if recipe.shards == 1:
        return base.rewritten(store.read(first)) if first else moved(base, {}, 1)
    if recipe.settings.merge_scale is None:
        raise InputError(f"The first training in {store} has not finished. Run it again.")
    return moved(base, mean_change(store), recipe.settings.merge_scale)


def _parts(content: bytes) -> dict[str, tuple[Tensor, float]]:
    stored = safetensors.torch.load(content)
    return {
        name: (levels, float(stored[name + _STEP]))
        for name, levels in stored.items()
        if levels.dtype is torch.int8
    }
