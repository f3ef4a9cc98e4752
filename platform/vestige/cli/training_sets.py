"""`vestige set`. Each command does its own work, so none needs a worker."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from vestige import terminal
from vestige.cases.models import Task
from vestige.cli.access import SECRET
from vestige.cli.jobs import carried_out, wait_for
from vestige.connectors.forms import IndexingForm, TrainingSetForm
from vestige.connectors.notes import Notes
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.registry.models import RegisteredModel
from vestige.registry.services import recogniser_named
from vestige.training_sets.set_notes import Obstacle
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.training_sets import registering, unread


def register(arguments: Namespace) -> Exit:
    models = list(RegisteredModel.objects.recognisers())
    if arguments.model is None and len(models) != 1:
        raise InputError("Name the registered recogniser to search it with, by --model.")
    given = vars(arguments) | {
        **located(arguments.location),
        "model": (recogniser_named(arguments.model) if arguments.model else models[0]).id,
        "trained": [recogniser_named(name).id for name in arguments.trained],
    }
    return carried_out(registering.register(actor=None, **TrainingSetForm(given).checked()))


def located(location: str) -> dict[str, str]:
    """A form's answers for a bucket's prefix, or for a folder."""
    if "://" in location:
        return {"location": location, "secret": os.environ.get(SECRET, "")}
    return {"location": str(Path(location).absolute()), "secret": ""}


def index(arguments: Namespace) -> Exit:
    trained = [recogniser_named(name).id for name in arguments.trained]
    found, given = (
        _named(arguments.name),
        IndexingForm(vars(arguments) | {"trained": trained}).checked(),
    )
    # An admission sets a worker indexing, and this command is what comes after one.
    while True:
        try:
            job = registering.index(actor=None, training_set=found, **given)
        except registering.BeingIndexedError:
            if running := registering.last_job(found):
                wait_for(running)
        else:
            return carried_out(job)


def list_sets(arguments: Namespace) -> None:
    for each in TrainingSet.all():
        found = each.is_ready and each.details.indexed
        state = f"{found.people:,} people, {found.files:,} files" if found else "not indexed"
        print(terminal.printable(f"{each}  {each.system.address}  {state}"))


def files_to_delete(arguments: Namespace) -> None:
    """One name to a line, for a script to read. Whatever else a task waits for goes to stderr."""
    for task in Task.objects.filter(system=_named(arguments.name).name, done_at=None):
        for obstacle, names in Notes(task.id).on_files().waiting.items():
            for name in names:
                # A script would take a name with a line break for two others.
                if obstacle is Obstacle.FILES and len(name.splitlines()) == 1:
                    print(terminal.printable(name) if sys.stdout.isatty() else name)
                else:
                    print(terminal.printable(f"{obstacle.heading}: {name}"), file=sys.stderr)


def rule(arguments: Namespace) -> None:
    groups = unread.groups_in(found := _named(arguments.name))

    def groups_named(names: list[str]) -> list[str]:
        if lacking := {x.rstrip("/") for x in names} - {g.name.rstrip("/") for g in groups}:
            raise InputError(f"{min(lacking)!r} is not among its unread files.")
        return [g.key for g in groups if g.name.rstrip("/") in {x.rstrip("/") for x in names}]

    if arguments.nobody or arguments.unknown:
        given = {
            "nobody": groups_named(arguments.nobody),
            "unknown": groups_named(arguments.unknown),
        }
        unread.rule(actor=None, training_set=found, **given)
    for group in unread.groups_in(found):
        said = f"{group.name}  files: {len(group.files):,}  ruling: {group.ruling or 'none yet'}"
        print(terminal.printable(said))


def remove(arguments: Namespace) -> None:
    registering.remove(actor=None, training_set=_named(arguments.name))
    print("It is removed. Its files are as they were.")


def _named(name: str) -> TrainingSet:
    if (found := TrainingSet.named(name)) is None:
        raise InputError(f"No training set is registered as {name!r}. See 'vestige set list'.")
    return found
