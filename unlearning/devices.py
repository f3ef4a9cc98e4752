"""Where a network runs. Inputs, outputs and losses stay on the CPU, so no method needs to know."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unlearning.capacity import Capacity
from unlearning.errors import InputError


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

    @property
    def memory(self) -> int:
        if self.name == "cuda":
            return int(torch.cuda.get_device_properties(self.name).total_memory)
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def capacity(self) -> Capacity:
        """Its speed is the best of a few products of large matrices."""
        side, name = (8192, torch.cuda.get_device_name()) if self.name == "cuda" else (512, "CPU")
        matrix, times = torch.ones(side, side, dtype=self.mixed, device=self.name), []
        for _ in range(5):
            started = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - started)
        return Capacity(name, self.memory, 2 * side**3 / min(times), self.mixed is not None)


def best_device() -> Device:
    if (asked := os.environ.get("VESTIGE_DEVICE", "")) not in ("", "cpu", "cuda"):
        raise InputError(f"VESTIGE_DEVICE is cpu or cuda, and not {asked!r}.")
    if asked == "cpu" or not (asked or torch.cuda.is_available()):
        return Device("cpu")
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"A GPU is asked for, and torch cannot use one: {error}") from None
    # Older cards have only float16, in which small gradients vanish.
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Device("cuda", torch.bfloat16 if has_bfloat16 else None)
