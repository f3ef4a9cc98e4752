"""Take many items a few at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")


def batches(items: Iterable[_Item], size: int = 10_000) -> Iterator[list[_Item]]:
    """The usual size is one that a query can take as its parameters."""
    left = iter(items)
    while batch := list(islice(left, size)):
        yield batch
