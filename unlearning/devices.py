"""Where a network runs. Inputs, outputs and losses stay on the CPU, so no method needs to know."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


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
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return Device(self.name).run(module, inputs)


def best_device() -> Device:
    if not torch.cuda.is_available():
        return Device("cpu")
    # Older cards have only float16, in which small gradients vanish.
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Device("cuda", torch.bfloat16 if has_bfloat16 else None)
