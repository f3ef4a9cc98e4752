"""The one training loop."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from unlearning.errors import DivergedError
from unlearning.face.settings import Optimiser
from unlearning.progress import Progress

_WARM_UP_STEPS = 10
_MOMENTUM = 0.9
_WEIGHT_DECAY = 5e-4
_NO_GRADIENT = 1e-12
_MOST_SAMPLED = 10_007
_ONE_DEVIATION = 0.68


class Descent:
    """Gradient steps, with a short warm-up and a linear decay over the second half.

    Adam's rate is a share of each matrix's typical weight, so that one default fits models whose
    scales differ a thousandfold, as folding batch normalisation makes them. SGD's is absolute,
    with the momentum and weight decay that the papers use. `normalised` takes Adam's rate.
    """

    def __init__(
        self,
        parameters: Sequence[Tensor],
        *,
        optimiser: Optimiser,
        rate: float,
        steps: int,
        scales: Sequence[float] | None = None,
        momentum: float = _MOMENTUM,
    ) -> None:
        """`scales` take the place of the typical weights."""
        self.steps = steps
        groups = [{"params": [weight]} for weight in parameters]
        self.optimiser: torch.optim.Optimizer
        self._rates = [rate * scale for scale in scales or _scales(parameters)]
        if optimiser == "adam":
            self.optimiser = torch.optim.Adam(groups, betas=(momentum, 0.999), fused=True)
        elif optimiser == "normalised":
            self.optimiser = _Normalised(groups, {"momentum": momentum})
        else:
            self._rates = [rate] * len(parameters)
            self.optimiser = torch.optim.SGD(groups, momentum=momentum, weight_decay=_WEIGHT_DECAY)

    def step(self, number: int, loss: Tensor) -> None:
        if not loss.isfinite():
            raise DivergedError(f"Training diverged at step {number + 1}. Lower the learning rate.")
        warm_up = min(_WARM_UP_STEPS, 1 + self.steps // 10)
        share = min(1, (number + 1) / warm_up, 2 * (1 - number / self.steps))
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * share
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def run(
        self,
        loss_at: Callable[[int], Tensor],
        stage: str,
        progress: Progress,
        *,
        start: int = 0,
        after_step: Callable[[int], None] | None = None,
    ) -> None:
        for number in range(start, self.steps):
            self.step(number, loss_at(number))
            if after_step:
                after_step(number)
            progress(stage, (number + 1) / self.steps)


class _Normalised(torch.optim.Optimizer):
    """Momentum, brought to one size in each tensor. Adam's first steps keep only its signs."""

    def step(self, closure: object = None) -> Any:
        for group in self.param_groups:
            (weight,) = group["params"]
            if weight.grad is not None:
                mean = self.state[weight].setdefault("mean", torch.zeros_like(weight.grad))
                mean.lerp_(weight.grad, 1 - group["momentum"])
                size = float(mean.square().mean().sqrt()) + _NO_GRADIENT
                weight.detach().sub_(mean, alpha=group["lr"] / size)


def typical_weight(matrix: Tensor) -> float:
    """Near the root mean square, but blind to the few large weights that a relocation leaves."""
    sizes = matrix.detach().flatten()[:: 1 + matrix.numel() // _MOST_SAMPLED].abs()
    return float(sizes.quantile(_ONE_DEVIATION))


def _scales(parameters: Sequence[Tensor]) -> list[float]:
    """Each matrix's root mean square. Biases and gains, which may start at 0, get the median."""
    own = [
        float(weight.detach().square().mean().sqrt()) if weight.squeeze().dim() > 1 else 0
        for weight in parameters
    ]
    usual = statistics.median([scale for scale in own if scale] or [1])
    return [scale or usual for scale in own]
