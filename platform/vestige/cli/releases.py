"""What an engineer does for a fleet: keys, manifests, release days and tables."""

import sys
from argparse import Namespace

from vestige.cli.jobs import carried_out
from vestige.core.errors import ConflictError, InputError
from vestige.core.exit_codes import Exit
from vestige.registry.models import Deployment, RegisteredModel
from vestige.registry.services import recogniser_named
from vestige.workflow.lineage import actions, deployments, new_keys, releases, table_keys
from vestige.workflow.lineage.forms import ReleaseDayForm


def deployment_key(arguments: Namespace) -> None:
    if (deployment := Deployment.objects.filter(name=arguments.name).first()) is None:
        raise InputError(f"No deployment is on record as {arguments.name!r}.")
    print(deployments.issue_key(actor=None, deployment=deployment)[1])


def manifest(arguments: Namespace) -> None:
    sys.stdout.buffer.write(releases.manifest_of(_model(arguments.name).live) + b"\n")


def release_day(arguments: Namespace) -> None:
    form = ReleaseDayForm({"release_day": arguments.day, "release_weeks": arguments.weeks})
    releases.set_release_day(actor=None, model=_model(arguments.name), **form.checked())
    print("Erasures gather for that day." if arguments.day else "Each erasure is offered at once.")


def no_training_set(arguments: Namespace) -> None:
    model = recogniser_named(arguments.name)
    actions.set_defaults(actor=None, model=model, has_no_training_set=True)
    print("Certificates will say that this is declared.")


def migrate_table(arguments: Namespace) -> Exit:
    """Through every key that it has missed, in their order."""
    kept = new_keys.kept().filter(model=recogniser_named(arguments.name)).order_by("number")
    if not (missed := [each for each in kept if arguments.table in new_keys.waiting_for(each)]):
        raise ConflictError("No key of that model is waiting for a table of that name.")
    for version in missed:
        carried_out(table_keys.request(actor=None, version=version, system=arguments.table))
    return Exit.DONE


def _model(name: str) -> RegisteredModel:
    return RegisteredModel.objects.generators().filter(name=name).first() or recogniser_named(name)
