"""`vestige backup`, `restore` and `reindex`."""

import sys
from argparse import Namespace

from unlearning.errors import InputError
from vestige.cli import terminal
from vestige.cli.status import Exit
from vestige.home import Home
from vestige.startup import configure, migrating, start


def backup(arguments: Namespace) -> Exit:
    if not Home.from_environment().exists():
        raise InputError("There is no installation at VESTIGE_HOME to back up.")
    home = start()
    from vestige.recovery.backups import back_up

    with terminal.showing_progress() as progress:
        back_up(arguments.file, progress)
    print(f"Wrote {arguments.file}\nIt opens only with the key folder, {home.keys}")
    return Exit.DONE


def restore(arguments: Namespace) -> Exit:
    if not (home := Home.from_environment()).pseudonym_secret.exists():
        raise InputError(
            f"There are no keys in {home.keys}. A backup opens only with its installation's key "
            "folder: set VESTIGE_KEY_FOLDER to that."
        )
    configure()
    from vestige.recovery import restoring

    with migrating(home), terminal.showing_progress() as progress:
        done = restoring.restore(arguments.file, progress)
    print(f"Restored {done.people:,} people. Replayed {done.requests_replayed:,} later requests.")
    return _warned(done.warnings)


def reindex(arguments: Namespace) -> Exit:
    start()
    from vestige.gallery.describing import describe_missing
    from vestige.gallery.rebuilding import rebuild
    from vestige.registry.models import RegisteredModel

    with terminal.showing_progress() as progress:
        models = RegisteredModel.objects.all()
        faults = [fault for model in models for fault in describe_missing(model, progress)]
        print(f"The vector store holds {rebuild(progress):,} people.")
    return _warned(faults)


def _warned(warnings: list[str]) -> Exit:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return Exit.FAILED if warnings else Exit.DONE
