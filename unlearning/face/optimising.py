"""The one training loop."""

import statistics
from collections.abc import Callable, Sequence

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
        self.optimiser: torch.optim.Optimizer | _Normalised
        self._rates = [rate * scale for scale in scales or _scales(parameters)]
        if optimiser == "adam":
            self.optimiser = torch.optim.Adam(groups, betas=(momentum, 0.999), fused=True)
        elif optimiser == "normalised":
            self.optimiser = _Normalised(parameters, momentum)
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


class _Normalised:
    """Momentum, brought to one size in each tensor. Adam's first steps keep only its signs.

    Any optimiser of torch's imports its compiler, which takes longer than a shard's training.
    """

    def __init__(self, weights: Sequence[Tensor], momentum: float) -> None:
        self._weights, self._momentum = weights, momentum
        self._means = [torch.zeros_like(weight) for weight in weights]
        self.param_groups = [{"lr": 0.0} for _ in weights]

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    def step(self) -> None:
        for weight, mean, group in zip(self._weights, self._means, self.param_groups, strict=True):
            if weight.grad is not None:
                mean.lerp_(weight.grad, 1 - self._momentum)
                size = float(mean.square().mean().sqrt()) + _NO_GRADIENT
                weight.detach().sub_(mean, alpha=group["lr"] / size)

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"means": self._means}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        for mean, saved in zip(self._means, state["means"], strict=True):
            mean.copy_(saved)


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
