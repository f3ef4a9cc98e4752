"""A network as a chain of stages, each under the name that its tensors have in a file."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import count

import torch
from torch import Tensor, nn

from unlearning.convolutions import Conv2d

Stages = dict[str, nn.Module]
Shapes = Mapping[str, Sequence[int]]
"""The shape of each tensor in a file."""

Reading = tuple[Stages, tuple[int, int] | None]
"""The network that fits a file's shapes, and its crop's height and width if they are fixed."""
Reader = Callable[[Shapes], Reading]

# Each family halves the crop four times before its last layer, which spans what is left.
SHRINKAGE = 16


def named_tensors(stages: Stages) -> dict[str, Tensor]:
    return {
        f"{stage}.{name}": tensor
        for stage, module in stages.items()
        for name, tensor in module.state_dict().items()
    }


def depth(shapes: Shapes, prefix: str) -> int:
    """How many of `prefix`.0, `prefix`.1 and so on there are."""
    return next(n for n in count() if not any(name.startswith(f"{prefix}.{n}.") for name in shapes))


def projection(inputs: int, outputs: int, stride: int) -> nn.Module:
    """A residual block's shortcut."""
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


def initialise(stages: Stages, seed: int) -> None:
    """Forget every weight and statistic, and draw new ones (He et al., 2015)."""
    generator = torch.Generator().manual_seed(seed)
    for module in nn.Sequential(*stages.values()).modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            spread = math.sqrt(2 / module.weight[0].numel())
            nn.init.normal_(module.weight, std=spread, generator=generator)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.PReLU):
            module.reset_parameters()
