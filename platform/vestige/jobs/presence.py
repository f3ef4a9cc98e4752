"""Whether any worker serves a queue. Each says so now and then, in the database."""

from collections.abc import Collection

from django.core.cache import cache

from vestige.jobs.models import Queue

EVERY_SECONDS = 20


def announce(queues: Collection[str]) -> None:
    for queue in queues:
        cache.set(f"a worker serves {queue}", True, 4 * EVERY_SECONDS)


def served() -> dict[str, bool]:
    return {queue: cache.get(f"a worker serves {queue}", False) for queue in Queue.values}
