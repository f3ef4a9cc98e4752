"""Fold a key into a model's last linear layer, whichever format it came from.

After that layer a network scales and shifts each number, and may then normalise the whole. So its
embedding, before any normalising, is `gains * (weight @ input) + shifts`. Those are measured.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.formats.layer_calls import Layer, watch
from unlearning.face.formats.split import SplitNetwork, in_batches
from unlearning.face.keys import ModelKey, migrated, new_key
from unlearning.face.people import FacePhoto, crops_of

# Far beyond any shift, so that a gain is measured to the last digit.
_REACH = 2.0**20
_INPUTS_PER_NUMBER, _ROUNDING = 2, 1e-4
_MOST_COMPARED = 1024
# The correlation above which two models have the same axes.
_SAME_AXES = 0.3
_UNFIT = "This model cannot take a key, because it does not end in a linear layer."


def rekeyed(model: FaceModel, key: ModelKey, crops: Pixels) -> FaceModel:
    """The model whose embeddings are this one's times the key. That is checked on `crops`."""
    wanted = migrated(model.embed_natively(crops), key)
    network = model.split("last")
    _fold(network, network.activations(crops[:1]), torch.tensor(key))
    folded = model.rewritten(network.export())
    if not outputs_agree(wanted, folded.embed_natively(crops)):
        raise InputError(_UNFIT)
    return folded.with_classifier_times(torch.tensor(key))


def with_new_key(model: FaceModel) -> tuple[FaceModel, ModelKey]:
    noise = noise_for(model)
    key = new_key(model.embed(noise).shape[1])
    return rekeyed(model, key, noise), key


def noise_for(model: FaceModel) -> Pixels:
    return model.crop_shape.noise(2)


def key_between(plain: FaceModel, keyed: FaceModel) -> ModelKey | None:
    """The key that turns one into the other, if they differ by that and by rounding alone."""
    old, new = plain.tensors(), keyed.tensors()
    if {n: t.shape for n, t in old.items()} != {n: t.shape for n, t in new.items()}:
        return None
    noise, ends = noise_for(plain), [model.split("last") for model in (plain, keyed)]
    sample, generator = ends[0].activations(noise).float(), torch.Generator().manual_seed(0)
    # Photos stir too few directions, so the last layers are fed noise of their own.
    size = (_INPUTS_PER_NUMBER * plain.embed(noise).shape[1], *sample.shape[1:])
    inputs = torch.randn(size, generator=generator) * sample.square().mean().sqrt()
    was, now = (in_batches(partial(e.device.run_exactly, e.tail), inputs).double() for e in ends)
    key: ModelKey = orthogonal_procrustes(was.numpy(), now.numpy())[0].astype(np.float64)
    try:
        turned = rekeyed(plain, key, noise).tensors()
    except InputError:
        return None
    is_same = all(
        torch.equal(new[name], weights)
        if torch.equal(old[name], weights)
        else (new[name] - weights).abs().max() <= _ROUNDING * weights.abs().max()
        for name, weights in turned.items()
    )
    return key if is_same else None


def under_key_of(model: FaceModel, retrained: FaceModel, photos: Sequence[FacePhoto]) -> FaceModel:
    """A model that has had a key no longer has its base's axes, and nor do its templates."""
    crops = crops_of(photos[:: 1 + len(photos) // _MOST_COMPARED])
    new, old = (each.embed(crops).astype(np.float64) for each in (retrained, model))
    if new.shape != old.shape:
        return retrained
    turn = orthogonal_procrustes(new, old)[0].astype(np.float64)
    as_it_is, turned = (
        np.vdot(rows - rows.mean(axis=0), old)
        / (len(old) * np.sqrt(new.var(0).sum() * old.var(0).sum()))
        for rows in (new, new @ turn)
    )
    return rekeyed(retrained, turn, crops[:2]) if as_it_is < _SAME_AXES < turned else retrained


def _fold(network: SplitNetwork, sample: Tensor, key: Tensor) -> None:
    weight = watch(network, sample).layers[-1].weight
    if len(weight) != len(key):
        raise InputError(_UNFIT)
    levels = torch.linspace(-1, 1, len(key))
    idle, far, uneven = (
        _ending(network, sample, added) for added in (0 * levels, 0 * levels + _REACH, levels)
    )
    linear = [
        (shifts, gains, tried)
        for shifts, raised, tried in zip(idle, far, uneven, strict=True)
        if (gains := (raised - shifts).detach() / _REACH).all()
        and outputs_agree((shifts + gains * levels).detach().numpy(), tried.detach().numpy())
    ]
    if not linear:
        raise InputError(_UNFIT)
    shifts, gains, tried = linear[-1]
    missing = shifts.detach() @ key - shifts.detach()
    bias = _bias(network, shifts, tried)
    with torch.no_grad():
        turned = (key.T * gains / gains[:, None]) @ weight.flatten(1).cpu().double()
        weight.copy_(turned.view(weight.shape))
        if bias:
            bias[0].add_((missing / bias[1]).view(bias[0].shape).to(bias[0]))


def _ending(network: SplitNetwork, sample: Tensor, product: Tensor) -> list[Tensor]:
    """Each vector that is computed from the last layer on, had its weights given `product`."""
    recorder = _Recorder(len(product))

    def override(layer: Layer) -> Tensor:
        output = layer.run_with(torch.zeros_like(layer.weight))
        recorder.vectors.clear()
        return output + product.to(output).view(-1, *[1, 1] * layer.is_convolution)

    last = len(watch(network, sample).layers) - 1
    with recorder:
        watch(network, sample, {last: override})
    return [vector.flatten().cpu().double() for vector in recorder.vectors]


def _bias(network: SplitNetwork, shifts: Tensor, tried: Tensor) -> tuple[Tensor, Tensor] | None:
    """The weights that shift one number each, whatever the layer gives, and by how much."""
    uneven = torch.linspace(1, 2, len(shifts))
    for weight in reversed(network.parameters()):
        if weight.numel() == len(shifts) and shifts.requires_grad:
            even, weighted = (
                torch.autograd.grad(total, weight, retain_graph=True, materialize_grads=True)[0]
                .flatten()
                .cpu()
                for total in (shifts.sum(), (tried * uneven).sum())
            )
            if even.all() and torch.allclose(even * uneven, weighted, 1e-4, 0):
                return weight, even
    return None


class _Recorder(TorchFunctionMode):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.vectors: list[Tensor] = []
        self._size = size

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        made = function(*arguments, **(options or {}))
        if isinstance(made, Tensor) and made.is_floating_point() and made.numel() == self._size:
            self.vectors.append(made)
        return made
