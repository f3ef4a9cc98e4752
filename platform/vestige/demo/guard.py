"""Keep the demo, which resets sign-ins and erases people, away from real installations."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock, Timeout

from vestige.core.errors import InputError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry


@contextmanager
def claim_installation() -> Iterator[None]:
    """The ledger says whose it is, because the database need not lie under VESTIGE_HOME."""
    lock = FileLock(settings.HOME.root / ".demo.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"A demo is already running in {settings.HOME.root}.") from None
    try:
        if (
            Entry.objects.first() or ledger.append(Action.DEMO_STARTED)
        ).action != Action.DEMO_STARTED:
            raise InputError(
                "This installation holds data that the demo did not make. "
                "Set VESTIGE_HOME to a new folder, and leave VESTIGE_DATABASE_URL unset."
            )
        yield
    finally:
        lock.release()
