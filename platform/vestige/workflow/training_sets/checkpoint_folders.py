"""Register a folder of checkpoints, and say which run each of its files came from."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial

from django.db import transaction
from pydantic import BaseModel, Field

from vestige.accounts.models import Duty, User
from vestige.cases import exclusions
from vestige.cases.models import Case, Task
from vestige.core import stored_secrets
from vestige.core.errors import ConflictError, InputError
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import SECRET, OutsideSystem, Way
from vestige.provenance.queries import record_of
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.training_sets.checkpoints import NOBODY, CheckpointFolder, Details
from vestige.training_sets.sets import storage_of
from vestige.training_sets.storage import SetError
from vestige.workflow.training_sets.registering import add_store, checked_location


class Checkpoint(BaseModel):
    name: str
    sha256: str
    known_as: str = Field(description="Empty if nobody has said what it came from.")
    must_go: bool = Field(description="It may hold somebody who was erased, or is being.")


@transaction.atomic
def register(
    *,
    actor: User | None,
    name: str,
    location: str,
    model: RegisteredModel,
    secret: str = "",
    **bucket: str,
) -> Job:
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    system = OutsideSystem(
        name=name,
        way=Way.CHECKPOINTS,
        address=checked_location(location, secret and bucket.get("access_key", "")),
        details=Details(model_id=model.id, **bucket).model_dump(mode="json"),
        sealed_secret=secret and stored_secrets.seal(SECRET, secret),
    )
    try:
        if not storage_of(system, system.address).files():
            raise InputError("There are no files there.")
    except OSError as error:
        raise InputError(f"It cannot be listed: {error.strerror}.") from None
    add_store(system)
    ledger.append(Action.CHECKPOINTS_ADDED, actor=actor, system=system.pk)
    return request_look(actor=actor, folder=CheckpointFolder(system))


@transaction.atomic
def request_look(*, actor: User | None, folder: CheckpointFolder) -> Job:
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    return enqueue(Job.Kind.CHECKPOINTS, settings={"folder": folder.name}, actor=actor)


def look(lease: Lease) -> None:
    if (folder := CheckpointFolder.named(lease.job.settings["folder"])) is None:
        raise SetError("That folder is no longer registered.")
    look_through(folder, lease.job.requested_by, partial(lease.report, "Reading its files", 0))
    with lease.ending(outcome=f"Files that may be weights: {len(folder.weights):,}."):
        pass


def look_through(
    folder: CheckpointFolder, actor: User | None, pulse: Callable[[], None] = lambda: None
) -> None:
    folder.take_census(pulse)
    with transaction.atomic():
        _changed(folder, Action.CHECKPOINTS_LISTED, actor)


def files_in(folder: CheckpointFolder) -> list[Checkpoint]:
    """As of its last census."""
    names = defaultdict[str, str](lambda: "other weights on record")
    for version in ModelVersion.objects.select_related("model").order_by("number"):
        names |= dict.fromkeys(version.files.values(), str(version))
    erased = exclusions.erased_from(RegisteredModel.objects.get(id=folder.details.model_id))
    record = record_of(*(case.pseudonym for case in erased))
    holds_erased = cache(
        lambda weights: any(
            record.membership(weights, case.pseudonym, erased_at=case.closed_at).may_hold
            for case in erased
        )
    )
    must_go = folder.holding(record, holds_erased)

    def known_as(sha256: str) -> str:
        said = [names[sha256]] * record.knows(sha256) + [
            "a run that saw none of your people" if run == NOBODY else f"the run of {names[run]}"
            for run in folder.details.runs.get(sha256, ())
        ]
        return "; ".join(said)

    return [
        Checkpoint(name=name, sha256=sha256, known_as=known_as(sha256), must_go=name in must_go)
        for name, sha256 in sorted(folder.weights.items())
    ]


@transaction.atomic
def place(
    *, actor: User | None, folder: CheckpointFolder, path: str, version: ModelVersion | None
) -> int:
    """The files under `path` came from the training of that version, or else saw nobody.

    It speaks of their contents at the last census. Returns how many they are.
    """
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    if version and version.origin not in ModelVersion.TRAINED_ELSEWHERE:
        raise InputError(f"{version} was made here, so no run of yours left checkpoints of it.")
    folder.note()
    path, run = path.strip("/"), version.sha256 if version else NOBODY
    files = {h for name, h in folder.weights.items() if f"{name}/".startswith(f"{path}/")}
    if not files:
        raise InputError("No weights lay there when the folder was last looked through.")
    runs = folder.details.runs
    folder.note(runs=runs | {each: sorted({*runs.get(each, ()), run}) for each in files})
    _changed(folder, Action.CHECKPOINTS_PLACED, actor, run=run, files=len(files))
    return len(files)


def remove(*, actor: User | None, folder: CheckpointFolder) -> None:
    """Its files stay as they are. Its open tasks stay too, to be done by hand."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    try:
        folder.take_census()
    except SetError:
        pass
    else:
        if any(file.must_go and file.known_as for file in files_in(folder)):
            raise ConflictError("It has weights that may hold somebody erased. Delete them first.")
    with transaction.atomic():
        _changed(folder, Action.CHECKPOINTS_REMOVED, actor)
        folder.system.delete()


def _changed(
    folder: CheckpointFolder, action: Action, actor: User | None, **said: str | int
) -> None:
    ledger.append_all([(action, {"system": folder.system.pk, **said})], actor=actor, case_id=None)
    Task.objects.try_soon(folder.name)
    Case.objects.rescan_soon()
