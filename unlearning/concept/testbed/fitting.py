"""The loop that trains each of the testbed's parts."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

_REPORT_EVERY = 250


class _Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024), and scaled to the size of Adam's step.

    torch's own works in bfloat16, which triples the time of training on most processors.
    """

    def __init__(self, kernels: Iterable[nn.Parameter]) -> None:
        super().__init__(kernels, {"lr": 0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.05), 0.95).flatten(1)
            step = 0.2 * max(ahead.shape) ** 0.5 * _orthogonal(ahead).reshape_as(kernel)
            kernel -= group["lr"] * (step + 0.01 * kernel)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Four Newton-Schulz steps, which bring each singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def fit(model: nn.Module, loss: Callable[[], Tensor], steps: int, checkpoint: Path) -> None:
    """Muon on the inner matrices, which needs far fewer steps than Adam. It resumes."""
    matrices = dict(_inner_matrices(model))
    others = [p for name, p in model.named_parameters() if name not in matrices]
    optimisers = [
        _Muon(matrices.values()),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    first = 0
    if checkpoint.exists():
        first, weights, states = torch.load(checkpoint)
        model.load_state_dict(weights)
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(state)
    torch.manual_seed(first)
    model.train().requires_grad_()
    started, total = time.monotonic(), 0.0
    for step in range(first + 1, steps + 1):
        model.zero_grad()
        (value := loss()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 3e-3 * min(step / 50, 1, 2 * (1.005 - step / steps))
            optimiser.step()
        total += value.item()
        if step % _REPORT_EVERY == 0 or step == steps:
            seconds = time.monotonic() - started
            print(
                f"{checkpoint.stem} {step}: loss {total / _REPORT_EVERY:.4f}, {seconds:.0f} s",
                flush=True,
            )
            state = step, model.state_dict(), [optimiser.state_dict() for optimiser in optimisers]
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            total = 0
    model.eval().requires_grad_(False)


def _inner_matrices(model: nn.Module) -> Iterator[tuple[str, nn.Parameter]]:
    tables = {part.weight for part in model.modules() if isinstance(part, nn.Embedding)}
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and min(parameter.shape[:2]) >= 16 and parameter not in tables:
            yield name, parameter
