"""The memory and the time that erasing from a generator takes, with its audit. Free of torch."""

import math
from typing import NamedTuple

from unlearning.capacity import Capacity
from unlearning.errors import InputError

GIGABYTE = 10**9
# The rest goes to the driver, and to the allocator's gaps.
_USABLE = 0.9
# Operations a second of the H100 that the times are from, at plain products.
_H100 = 7.5e14
# In float32: a second copy, its gradient and Adam's two moments. The first is widened too.
_TRAINING_BYTES = 18


class _Measured(NamedTuple):
    """By `benchmarks.concepts.full_size`. `working` is the peak beyond the weights, in GB.

    `activations` is what that grows by if the backward pass computes nothing again.
    `erasure` and `audit` are in seconds, for the default method.
    """

    side: int
    denoiser: float
    parameters: float
    working: float
    activations: float
    erasure: float
    audit: float


_MEASURED = {
    "Stable Diffusion": _Measured(512, 0.86e9, 1.07e9, 5, 15, 1350, 4060),
    "Stable Diffusion XL": _Measured(1024, 2.57e9, 3.47e9, 9, 45, 9100, 25700),
    "Stable Diffusion 3": _Measured(1024, 8.06e9, 13.7e9, 28.1, math.inf, 18300, 65800),
    "FLUX": _Measured(1024, 11.9e9, 16.9e9, 38.1, math.inf, 29800, 97600),
}


class Size(NamedTuple):
    """`denoiser` and `parameters` count numbers, and `stored` the bytes of all the weights."""

    family: str
    side: int
    denoiser: int
    parameters: int
    stored: int

    def memory(
        self, *, has_bfloat16: bool, is_whole: bool = False, recomputes: bool = True
    ) -> float:
        """`is_whole` if the whole denoiser is trained, rather than a change of low rank."""
        measured = _MEASURED[self.family]
        # Activations grow with a network's width, and its parameters with the square of that.
        scale = (self.parameters / measured.parameters) ** 0.5 * max(
            1, self.side / measured.side
        ) ** 2
        working = (
            (measured.working + (0 if recomputes else measured.activations)) * GIGABYTE * scale
        )
        held = self.stored + working if has_bfloat16 else 4 * self.parameters + 2 * working
        return float(held + is_whole * _TRAINING_BYTES * self.denoiser) / _USABLE

    def seconds(self, on: Capacity, *, trains: bool) -> float:
        measured = _MEASURED[self.family]
        scale = self.denoiser / measured.denoiser * (self.side / measured.side) ** 2
        seconds = (trains * measured.erasure + measured.audit) * scale
        return seconds * _H100 / on.operations_per_second

    def check_fits(self, memory: int, *, has_bfloat16: bool) -> None:
        if (needed := self.memory(has_bfloat16=has_bfloat16)) > memory:
            raise InputError(
                f"This generator needs {needed / GIGABYTE:.1f} GB of memory on the device that "
                f"runs it, which has {memory / GIGABYTE:.1f} GB. Use a larger GPU."
            )
