"""`vestige checkpoints`. Each command does its own work, so none needs a worker."""

import sys
from argparse import Namespace

from vestige import terminal
from vestige.cli.jobs import carried_out
from vestige.cli.training_sets import located
from vestige.connectors.forms import CheckpointFolderForm
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.registry.models import RegisteredModel
from vestige.registry.services import version_named
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.workflow.registry import actions
from vestige.workflow.training_sets import checkpoint_folders


def register(arguments: Namespace) -> Exit:
    given = vars(arguments) | located(arguments.location)
    given["model"] = version_named(arguments.model).model_id
    return carried_out(
        checkpoint_folders.register(actor=None, **CheckpointFolderForm(given).checked())
    )


def list_files(arguments: Namespace) -> None:
    """`--to-delete` leaves out what nobody has placed, since that may be this month's work."""
    for file in checkpoint_folders.files_in(_looked_through(arguments.name)):
        if not arguments.to_delete:
            advice = ("  DELETE" if file.known_as else "  DELETE OR PLACE") * file.must_go
            print(terminal.printable(f"{file.name}  {file.known_as or 'not known'}{advice}"))
        elif file.must_go and file.known_as and file.name.isprintable():
            print(file.name)
        elif file.must_go:
            print(terminal.printable(f"Delete or place by hand: {file.name}"), file=sys.stderr)


def place(arguments: Namespace) -> None:
    folder = _looked_through(arguments.name)
    model = RegisteredModel.objects.get(id=folder.details.model_id)
    version = None if arguments.saw_nobody else version_named(model.name, arguments.version)
    count = checkpoint_folders.place(
        actor=None, folder=folder, path=arguments.path, version=version
    )
    print(f"Files placed: {count:,}.")


def remove(arguments: Namespace) -> None:
    checkpoint_folders.remove(actor=None, folder=_named(arguments.name))
    print("It is removed. Its files are as they were.")


def declare_none(arguments: Namespace) -> None:
    model = version_named(arguments.name).model
    actions.declare_no_checkpoints(actor=None, model=model, is_so=True)
    print("Certificates will say that this is declared.")


def _looked_through(name: str) -> CheckpointFolder:
    checkpoint_folders.look_through(folder := _named(name), None)
    return folder


def _named(name: str) -> CheckpointFolder:
    if (found := CheckpointFolder.named(name)) is None:
        raise InputError(f"No folder of checkpoints is registered as {name!r}.")
    return found
