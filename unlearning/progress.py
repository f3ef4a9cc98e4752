"""How long work reports on itself."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_Rows = TypeVar("_Rows", bound=Any)

Progress = Callable[[str, float], None]
"""Takes a stage's name and the share of it that is done. Raising from it cancels the work."""


def silent(stage: str, done: float) -> None:
    """Ignore progress."""


def chunks(rows: _Rows, size: int, stage: str = "", progress: Progress = silent) -> Iterator[_Rows]:
    """Slices of `rows`. Each is reported as done when the next is asked for."""
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
        progress(stage, min(1, (start + size) / len(rows)))
