"""What reaches each rectifier of one model, and how large the weights around it are."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.layer_calls import Layer, watch
from unlearning.face.people import FacePhoto, crops_of
from unlearning.progress import Progress, chunks

_BATCH = 16
_TINY = 1e-12


@dataclass(frozen=True)
class Units:
    """The first three are taken over a unit's places in the picture: [people, photos, units].

    `sizes` has for each layer the logarithm of its units' weights, incoming times outgoing.
    """

    mean: Vectors
    highest: Vectors
    lowest: Vectors
    sizes: Sequence[Vectors]


def read_units(
    model: FaceModel, people: Sequence[Sequence[FacePhoto]], progress: Progress
) -> Units | None:
    """Everybody has as many photos. None if the model cannot be opened, or has no rectifier."""
    if model.obstacle:
        return None
    network, photos = model.split("all"), [photo for theirs in people for photo in theirs]
    extremes = []
    with torch.no_grad():
        for crops in map(crops_of, chunks(photos, _BATCH, "Examining the weights", progress)):
            layers = watch(network, network.activations(crops)).layers
            maps = [_by_unit(layer.rectifier.inputs) for layer in layers if layer.rectifier]
            if not maps:
                return None
            ends = [
                torch.stack([each.mean(dim=2), each.amax(dim=2), each.amin(dim=2)]) for each in maps
            ]
            extremes.append(torch.cat(ends, dim=2).cpu())
    mean, highest, lowest = torch.cat(extremes, dim=1).unflatten(1, (len(people), -1)).numpy()
    following = [*layers[1:], None]
    sizes = [_sizes(*pair) for pair in zip(layers, following, strict=True) if pair[0].rectifier]
    return Units(mean, highest, lowest, sizes)


def _by_unit(maps: Tensor) -> Tensor:
    """[photos, units, places]."""
    return maps.reshape(len(maps), maps.shape[1], -1)


def _sizes(layer: Layer, following: Layer | None) -> Vectors:
    """The product, since a unit's two sets of weights can trade any factor."""
    assert layer.rectifier is not None
    units = layer.rectifier.inputs.shape[1]
    sizes = torch.ones(units)
    if len(layer.weight) == units:
        sizes *= layer.weight.flatten(1).norm(dim=1).cpu()
    if following and following.weight.shape[1] == units:
        sizes *= following.weight.transpose(0, 1).flatten(1).norm(dim=1).cpu()
    return (sizes + _TINY).log().numpy()
