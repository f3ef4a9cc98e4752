"""Where a network runs. Inputs, outputs and losses stay on the CPU, so no method needs to know."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """Left alone, cuDNN rounds float32 to TF32, and sums gradients in an order that varies."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@dataclass(frozen=True)
class Device:
    """`mixed` is the type that convolutions and products train in; weights stay float32."""

    name: str
    mixed: torch.dtype | None = None

    def run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        with torch.autocast(self.name, self.mixed, enabled=self.mixed is not None):
            outputs: Tensor = module(inputs.to(self.name))
        return outputs.float().cpu()

    def run_exactly(self, module: nn.Module, inputs: Tensor) -> Tensor:
        """In full float32, for outputs that must agree with another runtime's."""
        with torch.no_grad(), exact_convolutions():
            return Device(self.name).run(module, inputs)


def best_device() -> Device:
    if not torch.cuda.is_available():
        return Device("cpu")
    # Older cards have only float16, in which small gradients vanish.
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Device("cuda", torch.bfloat16 if has_bfloat16 else None)
