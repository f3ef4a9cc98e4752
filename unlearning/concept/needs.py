"""The memory and the time that erasing from a generator takes, with its audit. Free of torch."""

import math
from typing import NamedTuple

from unlearning.capacity import Capacity
from unlearning.errors import InputError

GIGABYTE = 10**9
# The rest goes to the driver, and to the allocator's gaps.
_USABLE = 0.9
# A network reaches about this share of a device's speed at plain products.
_EFFICIENCY = 0.4
# In float32: a second copy, its gradient and Adam's two moments. The first is widened too.
_TRAINING_BYTES = 18


class _Traced(NamedTuple):
    """By `benchmarks.concepts.full_size`. `working` is the peak beyond the weights, in GB.

    `activations` is what that grows by if the backward pass computes nothing again.
    `erasure` and `audit` are in 10¹⁵ operations, for the default method at a low rank.
    """

    side: int
    denoiser: float
    parameters: float
    working: float
    activations: float
    erasure: float
    audit: float


_TRACED = {
    "Stable Diffusion": _Traced(512, 0.86e9, 1.07e9, 5.4, 15, 139, 398),
    "Stable Diffusion XL": _Traced(1024, 2.57e9, 3.47e9, 6.8, 45, 1159, 3342),
    "Stable Diffusion 3": _Traced(1024, 8.06e9, 13.7e9, 28.3, math.inf, 4510, 13880),
    "FLUX": _Traced(1024, 11.9e9, 16.9e9, 35.4, math.inf, 9146, 31460),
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
        traced = _TRACED[self.family]
        # Activations grow with a network's width, and its parameters with the square of that.
        scale = (self.parameters / traced.parameters) ** 0.5 * max(1, self.side / traced.side) ** 2
        working = (traced.working + (0 if recomputes else traced.activations)) * GIGABYTE * scale
        held = self.stored + working if has_bfloat16 else 4 * self.parameters + 2 * working
        return float(held + is_whole * _TRAINING_BYTES * self.denoiser) / _USABLE

    def seconds(self, on: Capacity, *, trains: bool) -> float:
        traced = _TRACED[self.family]
        scale = self.denoiser / traced.denoiser * (self.side / traced.side) ** 2
        operations = (trains * traced.erasure + traced.audit) * 1e15 * scale
        return operations / (_EFFICIENCY * on.operations_per_second)

    def check_fits(self, memory: int, *, has_bfloat16: bool) -> None:
        if (needed := self.memory(has_bfloat16=has_bfloat16)) > memory:
            raise InputError(
                f"This generator needs {needed / GIGABYTE:.1f} GB of memory on the device that "
                f"runs it, which has {memory / GIGABYTE:.1f} GB. Use a larger GPU."
            )
