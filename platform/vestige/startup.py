"""Bring an installation up to date before anything uses it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.core.management import call_command
from django.db import OperationalError
from filelock import FileLock

from unlearning.errors import InputError
from vestige.home import Home


def configure() -> Home:
    home = Home.from_environment()
    home.create()
    os.environ["DJANGO_SETTINGS_MODULE"] = "vestige.settings"
    django.setup()
    return home


def start() -> Home:
    home = configure()
    with migrating(home):
        if home.unfinished_restore.exists():
            raise InputError("A restore was cut short. Run 'vestige restore' again to finish it.")
        call_command("migrate", verbosity=0, skip_checks=True)
        from vestige.recovery import journal

        if journal.is_ahead():
            raise InputError(
                "The database is older than an erasure on record in the key folder. "
                "Run 'vestige restore', which replays it."
            )
    return home


@contextmanager
def migrating(home: Home) -> Iterator[None]:
    try:
        with FileLock(home.root / ".migrate.lock"):
            yield
    except OperationalError as error:
        raise InputError(f"The database cannot be opened: {error}") from None
