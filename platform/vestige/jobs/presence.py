"""Whether any process serves a queue, or is the scheduler. Each says so in the database."""

from collections.abc import Collection

from django.core.cache import cache

from vestige.jobs.models import Queue

EVERY_SECONDS = 20
SCHEDULER = "scheduler"
ROLES = (*Queue.values, SCHEDULER)


def announce(roles: Collection[str]) -> None:
    for role in roles:
        cache.set(f"somebody serves {role}", True, 4 * EVERY_SECONDS)


def served() -> dict[str, bool]:
    return {role: cache.get(f"somebody serves {role}", False) for role in ROLES}
