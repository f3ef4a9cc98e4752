"""A model cut into a frozen front and a trainable tail."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from unlearning.devices import best_device
from unlearning.errors import DivergedError
from unlearning.face.arrays import Pixels
from unlearning.face.settings import Cut

_BATCH = 32
# `last` holds a tenth of the weights, and `late` adds a third of the rest.
_LAST_SHARE, _LATE_SHARE = 1 / 10, 1 / 3


def in_batches(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([function(batch) for batch in inputs.split(_BATCH)])


def first_trained(parts: Sequence[Sequence[Sequence[int]]], layers: Cut) -> int:
    """Given the shapes of each part's weights, the first part that trains."""
    if layers == "all":
        return 0
    kernels = [sum(len(shape) == 4 for shape in shapes) for shapes in parts]
    if layers == "block" and (blocks := [at for at, count in enumerate(kernels) if count > 1]):
        return blocks[-1]
    weights = [sum(map(math.prod, shapes)) for shapes in parts]
    last = _shortest_end(weights, _LAST_SHARE)
    return _shortest_end(weights[:last], _LATE_SHARE) if layers == "late" else last


def _shortest_end(weights: Sequence[int], share: float) -> int:
    wanted = share * sum(weights)
    return max(0, sum(held >= wanted for held in accumulate(reversed(weights))) - 1)


class SplitNetwork:
    """A private copy of a model: `network(network.activations(crops))` embeds the crops."""

    def __init__(
        self,
        front: Callable[[Tensor], Tensor],
        tail: nn.Module,
        write: Callable[[dict[str, Tensor]], bytes],
    ) -> None:
        self.device = best_device()
        # Batch normalisation keeps its statistics, unless a caller asks for `tail.train()`.
        self.tail = tail.to(self.device.name).eval()
        self._front = front
        self._write = write

    def __call__(self, activations: Tensor) -> Tensor:
        return self.device.run(self.tail, activations)

    def activations(self, crops: Pixels) -> Tensor:
        """The frozen layers' output, which a method computes once and keeps."""
        return in_batches(self._front, torch.tensor(crops))

    def parameters(self) -> list[nn.Parameter]:
        return [weight for weight in self.tail.parameters() if weight.requires_grad]

    def frozen(self) -> "SplitNetwork":
        """The network as it is now, which later training leaves alone."""
        frozen = copy.copy(self)
        frozen.tail = copy.deepcopy(self.tail).requires_grad_(False)
        return frozen

    def export(self) -> bytes:
        """The original file with the tail's present weights."""
        weights = {name: value.cpu() for name, value in self.tail.state_dict().items()}
        if not all(value.isfinite().all() for value in weights.values()):
            raise DivergedError("Training diverged to NaN or infinity. Lower the learning rate.")
        return self._write(weights)
