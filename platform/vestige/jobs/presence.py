"""Whether any process serves a queue, or is the scheduler. Each says so in the database."""

import time
from collections.abc import Collection

from django.core.cache import cache

from unlearning.capacity import Capacity
from vestige.jobs.models import Queue

EVERY_SECONDS = 20
_LIFE, _DEVICES = 4 * EVERY_SECONDS, "the workers' devices"
SCHEDULER = "scheduler"
ROLES = (*Queue.values, SCHEDULER)


def announce(roles: Collection[str], capacity: Capacity | None = None) -> None:
    # Nothing here expires in the cache, whose reader would then wait for the lock to delete it.
    for role in roles:
        cache.set(f"when {role} was served", time.time(), None)
    if capacity:
        cache.set(_DEVICES, _devices() | {capacity: time.time()}, None)


def smallest_device() -> Capacity | None:
    """Of the workers that train and audit now. Any of them may get a job."""
    return min(_devices(), key=lambda each: each.memory, default=None)


def _devices() -> dict[Capacity, float]:
    return {each: at for each, at in cache.get(_DEVICES, {}).items() if at > time.time() - _LIFE}


def served() -> dict[str, bool]:
    return {role: cache.get(f"when {role} was served", 0) > time.time() - _LIFE for role in ROLES}
