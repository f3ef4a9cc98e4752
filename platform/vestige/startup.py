"""Bring an installation up to date before anything uses it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError
from filelock import FileLock

from vestige.core import file_storage
from vestige.core.errors import InputError
from vestige.core.home import Home


def configure() -> Home:
    home = Home.from_environment()
    home.create()
    os.environ["DJANGO_SETTINGS_MODULE"] = "vestige.settings"
    django.setup()
    return home


def start(*, allow_stale: bool = False) -> Home:
    """A database that is behind its journal may be inspected, but never served."""
    home = configure()
    hold(home)
    with migrating(home):
        if home.unfinished_restore.exists():
            raise InputError("A restore was cut short. Run 'vestige restore' again to finish it.")
        call_command("migrate", verbosity=0, skip_checks=True)
        from vestige.recovery import journal

        if not allow_stale and journal.is_ahead():
            raise InputError(
                "The database is older than the journal in the key folder. "
                "Run 'vestige restore', which replays what it lacks."
            )
        if not allow_stale:
            _check_files_are_here(settings.HOME)
    return home


def _check_files_are_here(home: Home) -> None:
    """A scan on a machine that shares the database, and not the files, would find nothing."""
    from vestige.registry.models import ModelVersion

    if ModelVersion.objects.exists() and not any(
        any(file_storage.files_under(folder)) for folder in (home.models, home.vault)
    ):
        raise InputError(
            f"The database's models and vault are not in {home.stored}. "
            "Check VESTIGE_HOME and VESTIGE_BUCKET_URL."
        )


def hold(home: Home, *, alone: bool = False) -> None:
    """Say, for as long as this process lives, that the installation is in use."""
    handle = os.open(home.root / ".in-use.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(handle, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        cause = "Stop every server and worker first." if alone else "It is being moved."
        raise InputError(f"The installation is in use. {cause}") from None


def start_existing(*, allow_stale: bool = False) -> Home:
    """For a command whose answer from a new, empty installation would mislead."""
    if not Home.from_environment().exists():
        raise InputError("There is no installation at VESTIGE_HOME.")
    return start(allow_stale=allow_stale)


@contextmanager
def migrating(home: Home) -> Iterator[None]:
    try:
        with FileLock(home.scratch / ".migrate.lock"):
            yield
    except OperationalError as error:
        raise InputError(f"The database cannot be opened: {error}") from None
