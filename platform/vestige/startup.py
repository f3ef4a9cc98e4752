"""Bring an installation up to date before anything uses it."""

import os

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
    try:
        with FileLock(home.root / ".migrate.lock"):
            call_command("migrate", verbosity=0, skip_checks=True)
    except OperationalError as error:
        raise InputError(f"The database cannot be opened: {error}") from None
    return home
