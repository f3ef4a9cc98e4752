"""When Python looks for garbage."""

import gc

_YOUNG_OBJECTS = 100_000


def collect_rarely() -> None:
    """By default, a quarter of the time that importing torch takes goes on looking for it."""
    gc.set_threshold(_YOUNG_OBJECTS)
