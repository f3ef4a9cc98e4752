"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes a stage's name and the share of it that is done. Raising from it cancels the work."""


def silent(stage: str, done: float) -> None:
    """Ignore progress."""
