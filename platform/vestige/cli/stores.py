"""`vestige backup`, `restore`, `move-to-postgres` and `reindex`."""

from argparse import Namespace

from vectorstore.base import ScrubError
from vestige import terminal
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.core.home import Home
from vestige.startup import configure, hold, migrating, start, start_existing


def backup(arguments: Namespace) -> None:
    home = start_existing()
    from vestige.recovery.backups import back_up

    with terminal.showing_progress() as progress:
        back_up(arguments.file, progress)
    print(f"Wrote {arguments.file}\nIt opens only with the key folder, {home.keys}")


def restore(arguments: Namespace) -> Exit:
    if not (home := Home.from_environment()).pseudonym_secret.exists():
        raise InputError(
            f"There are no keys in {home.keys}. A backup opens only with its installation's key "
            "folder: set VESTIGE_KEY_FOLDER to that."
        )
    configure()
    from vestige.workflow import restores

    with migrating(home), terminal.showing_progress() as progress:
        done = restores.restore(arguments.file, progress)
    print(f"Restored {done.people:,} people. Replayed {done.requests_replayed:,} later requests.")
    return terminal.warned(done.warnings)


def move(arguments: Namespace) -> None:
    if not Home.from_environment().exists():
        raise InputError("There is no installation at VESTIGE_HOME.")
    hold(home := configure(), alone=True)
    from vestige.recovery.postgres_move import move_to_postgres

    with migrating(home), terminal.showing_progress() as progress:
        try:
            people = move_to_postgres(progress)
        except ScrubError as error:
            raise InputError(str(error)) from None
    print(f"Moved {people:,} people. Keep VESTIGE_DATABASE_URL set from now on.")


def reindex(arguments: Namespace) -> Exit:
    start()
    from vestige.registry.models import RegisteredModel
    from vestige.workflow.enrolment import embeddings

    with terminal.showing_progress() as progress:
        people, faults = embeddings.reindex(list(RegisteredModel.objects.recognisers()), progress)
    print(f"The vector store holds {people:,} people.")
    return terminal.warned(faults)
