"""What an engineer does for a fleet: deployments, builds, manifests, release days and tables."""

import shutil
import sys
from argparse import Namespace

from django.core.exceptions import ValidationError

from unlearning.files import writing
from vestige.cli.jobs import carried_out
from vestige.cli.outputs import explaining_failure
from vestige.core.errors import ConflictError, InputError
from vestige.core.exit_codes import Exit
from vestige.registry.models import Deployment
from vestige.registry.services import recogniser_named, version_named
from vestige.workflow.registry import (
    actions,
    deployments,
    dossiers,
    forms,
    new_keys,
    releases,
    table_keys,
)


def deployment_key(arguments: Namespace) -> None:
    if (deployment := Deployment.objects.filter(name=arguments.name).first()) is None:
        raise InputError(f"No deployment is on record as {arguments.name!r}.")
    print(deployments.issue_key(actor=None, deployment=deployment)[1])


def manifest(arguments: Namespace) -> None:
    sys.stdout.buffer.write(
        releases.manifest_of(version_named(arguments.name, arguments.version)) + b"\n"
    )


def release_day(arguments: Namespace) -> None:
    form = forms.ReleaseDayForm({"release_day": arguments.day, "release_weeks": arguments.weeks})
    releases.set_release_day(
        actor=None, model=version_named(arguments.name).model, **form.checked()
    )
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


def dossier(arguments: Namespace) -> None:
    version = version_named(arguments.name, arguments.version)
    sys.stdout.buffer.write(releases.signed(dossiers.of(version)) + b"\n")


def download(arguments: Namespace) -> None:
    if (path := arguments.out).exists():
        raise InputError(f"{path} exists already.")
    version = version_named(arguments.name, arguments.version)
    with explaining_failure(path), actions.give_out(None, version) as file, writing(path) as out:
        shutil.copyfileobj(file, out)
    print(f"Wrote {version} to {path}")


def attach_build(arguments: Namespace) -> None:
    from unlearning.face.formats import load_model
    from vestige.workflow.registry import builds

    version = version_named(recogniser_named(arguments.name).name, arguments.version)
    try:
        name = forms.BuildName().clean(arguments.build)
    except ValidationError as error:
        raise InputError(f"The build's name: {error.messages[0]}") from None
    print(builds.attach(version, name, load_model(arguments.file, version.model.run_as)))


def add_deployment(arguments: Namespace) -> None:
    version = version_named(arguments.model, arguments.version)
    form = forms.DeploymentForm(vars(arguments) | {"version": version.id}, model=version.model)
    deployment = deployments.record(actor=None, **form.checked())
    print(deployments.issue_key(actor=None, deployment=deployment)[1])
