"""The one training loop."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from unlearning.errors import DivergedError
from unlearning.progress import Progress

_WARM_UP_STEPS = 10


def optimise(
    parameters: Iterable[Tensor],
    loss_at: Callable[[int], Tensor],
    *,
    steps: int,
    learning_rate: float,
    stage: str,
    progress: Progress,
) -> None:
    """Adam, with a short warm-up and a linear decay over the second half."""
    optimiser = torch.optim.Adam(parameters, fused=True)
    for step in range(steps):
        share = min(1, (step + 1) / _WARM_UP_STEPS, 2 * (1 - step / steps))
        optimiser.param_groups[0]["lr"] = learning_rate * share
        loss = loss_at(step)
        if not loss.isfinite():
            raise DivergedError(f"Training diverged at step {step + 1}. Lower the learning rate.")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        progress(stage, (step + 1) / steps)
