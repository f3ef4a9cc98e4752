"""What a device offers, as a worker tells it to processes that have no torch."""

from typing import NamedTuple


class Capacity(NamedTuple):
    name: str
    memory: int
    operations_per_second: float
    has_bfloat16: bool
