"""Look inside a network. A tap is named by its depth: the number of layers that lie before it.

Counting convolutions and products finds the same place in two exports of one network,
whatever their tensors are called.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.devices import Device
from unlearning.face.arrays import Pixels, Vectors

_SHARES_OF_DEPTH = (0.5, 0.7, 0.8, 0.9, 1.0)
_MOST_FEATURES = 512
_BATCH = 32


@dataclass(frozen=True)
class Observation:
    """[photos, dimension] at the output, and [photos, features] at each tap."""

    embeddings: Vectors
    inner: Mapping[int, Vectors]

    @classmethod
    def joined(cls, batches: Sequence["Observation"]) -> "Observation":
        return cls(
            np.concatenate([batch.embeddings for batch in batches]),
            {d: np.concatenate([batch.inner[d] for batch in batches]) for d in batches[0].inner},
        )


def spread_out(depths: Collection[int]) -> list[int]:
    """A few of these, through the later half of the network, where faces become people."""
    wanted = [share * max(depths) for share in _SHARES_OF_DEPTH] if depths else []
    return sorted({min(depths, key=lambda depth: abs(depth - aim)) for aim in wanted})


def as_features(activations: Tensor) -> Vectors:
    """One row for each photo: each channel's mean, or the means of runs of a long vector."""
    rows = activations.mean(dim=(2, 3)) if activations.dim() == 4 else activations.flatten(1)
    return functional.adaptive_avg_pool1d(rows, min(rows.shape[1], _MOST_FEATURES)).numpy()


def chain_depths(network: nn.Sequential) -> dict[int, int]:
    """For each depth at which a chain can be cut, the position of the part that comes next."""
    positions, depth = {}, 0
    for position, part in enumerate(network):
        if layers := sum(weight.dim() > 1 for weight in part.parameters()):
            if depth:
                positions[depth] = position
            depth += layers
    return positions


def observe_chain(
    network: nn.Sequential, crops: Pixels, depths: Collection[int], device: Device
) -> Observation:
    tapped = {at: depth for depth, at in chain_depths(network).items() if depth in depths}
    batches = []
    for flowing in torch.tensor(crops).split(_BATCH):
        inner, start = {}, 0
        for position, depth in tapped.items():
            flowing, start = device.run_exactly(network[start:position], flowing), position
            inner[depth] = as_features(flowing)
        batches.append(Observation(device.run_exactly(network[start:], flowing).numpy(), inner))
    return Observation.joined(batches)
