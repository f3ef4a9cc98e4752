"""Register a training set where it lies, and have it indexed."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Task
from vestige.core import stored_secrets
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import vectors
from vestige.gallery.identifiers import is_identifier, pseudonym_of
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import SECRET, OutsideSystem, Way
from vestige.outbound.calls import CallError
from vestige.outbound.hosts import check_allowed
from vestige.registry.models import Deployment, RegisteredModel
from vestige.training_sets import sets
from vestige.training_sets.index import Index
from vestige.training_sets.manifests import plain_name
from vestige.training_sets.sets import Details, TrainingSet
from vestige.training_sets.storage import SetError
from vestige.workflow.access import system_accounts

_SHOWN = 12


class BeingIndexedError(ConflictError):
    """The job that is running would not take the change in."""


def register(
    *,
    actor: User | None,
    name: str,
    location: str,
    model: RegisteredModel,
    trained: Collection[RegisteredModel] = (),
    manifest: str = "",
    encoding: str = "",
    may_delete: bool = False,
    secret: str = "",
    **bucket: str,
) -> Job:
    """Faces are sought with `model`. The live versions of `trained` learnt from all its people."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    location = checked_location(location, secret and bucket.get("access_key", ""))
    details = Details(
        model_id=model.id,
        trained=[each.live.sha256 for each in trained],
        manifest=manifest and plain_name(manifest).removeprefix(f"{location}/"),
        encoding=encoding,
        may_delete=may_delete,
        **bucket,
    )
    system = OutsideSystem(
        name=name,
        way=Way.TRAINING_SET,
        address=location,
        details=details.model_dump(mode="json"),
        sealed_secret=secret and stored_secrets.seal(SECRET, secret),
    )
    _check_readable(TrainingSet(system))
    with transaction.atomic():
        add_store(system)
        ledger.append(
            Action.TRAINING_SET_ADDED, actor=actor, system=system.pk, may_delete=may_delete
        )
        return index(actor=actor, training_set=TrainingSet(system))


def effects(*, location: str, secret: str = "", **given: Any) -> list[str]:
    """Of registering a training set, or a folder of checkpoints. It only lists the files."""
    system = OutsideSystem(
        address=checked_location(location, secret and given.get("access_key", "")),
        details={name: given.get(name) for name in ("access_key", "region")},
        sealed_secret=secret and stored_secrets.seal(SECRET, secret),
    )
    try:
        files = sets.storage_of(system, system.address).files()
    except (OSError, SetError, CallError):
        # A pack is no folder, and the registration itself names any other cause.
        return []
    tops = sorted({file.name.partition("/")[0] for file in files})
    named = {pseudonym_of(top) for top in tops if is_identifier(top)}
    erased = named & set(Case.objects.erased().values_list("pseudonym", flat=True))
    return [
        f"It has {len(files):,} files. Its top holds: {', '.join(tops[:_SHOWN])}"
        + f", and {len(tops) - _SHOWN:,} more" * (len(tops) > _SHOWN)
        + ".",
        *[f"Folders that are named after somebody who was erased: {len(erased):,}."] * bool(erased),
    ]


def checked_location(location: str, access_key: str) -> str:
    if location.startswith("/"):
        return str(Path(location).resolve())
    check_allowed(location := location.rstrip("/"))
    if not access_key:
        raise InputError("A bucket needs an access key and its secret.")
    return location


def add_store(system: OutsideSystem) -> None:
    if any(kind.objects.filter(name=system.name).exists() for kind in (OutsideSystem, Deployment)):
        raise ConflictError("A training set, system or deployment already has that name.")
    # It has a task in every erasure, which a site's key of that name would see.
    system_accounts.check_keys_allow(system.name, "")
    system.save()


def _check_readable(training_set: TrainingSet) -> None:
    if training_set.is_packed and training_set.details.may_delete:
        raise InputError("Vestige cannot delete from a packed set. It lists what must go instead.")
    try:
        with training_set.opened() as contents:
            if not contents.stored:
                raise InputError("There are no files there.")
            if training_set.details.manifest and not contents.manifest.lines:
                raise InputError("Its manifest lists no photos.")
    except (SetError, CallError) as error:
        raise InputError(f"The set was not registered. {error}") from None


@transaction.atomic
def index(
    *,
    actor: User | None,
    training_set: TrainingSet,
    encoding: str = "",
    trained: Collection[RegisteredModel] = (),
    accept_missing: bool = False,
) -> Job:
    """Only what has changed is read. Asked twice, it gives the job that is under way.

    The set keeps an `encoding` until it is given another. The live versions of `trained` learnt
    from all the people that it has now.
    """
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    system = OutsideSystem.objects.select_for_update().get(pk=training_set.system.pk)
    training_set = TrainingSet(system)
    job = last_job(training_set)
    details, is_respelt = training_set.details, encoding not in ("", training_set.details.encoding)
    if (is_respelt or trained or accept_missing) and job and job.state == Job.State.RUNNING:
        raise BeingIndexedError("It is being indexed. Try again once that has ended.")
    if is_respelt:
        training_set.note(encoding=encoding, is_stale=True)
    if weights := {model.live.sha256 for model in trained}:
        training_set.note(
            trained=sorted({*details.trained, *weights}),
            declare_next=sorted({*details.declare_next, *weights}),
            is_stale=True,
        )
    if not (job and job.is_active):
        job = enqueue(Job.Kind.INDEX, settings={"set": training_set.name}, actor=actor)
        ledger.append(Action.JOB_REQUESTED, actor=actor, kind=job.kind, job=str(job.id))
    if accept_missing:
        Job.objects.filter(id=job.id).update(settings=job.settings | {"accept_missing": True})
        ledger.append(Action.TRAINING_SET_MISSING_ACCEPTED, actor=actor, system=system.pk)
    return job


def index_unready() -> None:
    for each in sets.unready():
        index(actor=None, training_set=each)


def index_guessed() -> None:
    """Each is tried once, since an indexing begins by setting the last one aside."""
    for each in TrainingSet.all():
        if each.is_guessed:
            index(actor=None, training_set=each)


def last_job(training_set: TrainingSet) -> Job | None:
    return Job.objects.filter(kind=Job.Kind.INDEX, settings__set=training_set.name).last()


def remove(*, actor: User | None, training_set: TrainingSet) -> None:
    """Its files stay as they are, and its index goes."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    system = training_set.system
    with transaction.atomic():
        training_set = TrainingSet(OutsideSystem.objects.select_for_update().get(pk=system.pk))
        if (job := last_job(training_set)) and job.is_active:
            raise ConflictError("It is being indexed. Wait until that has ended.")
        if task := Task.objects.filter(system=system.name, done_at=None).first():
            raise ConflictError(f"{task.case} has yet to be erased from it. Finish that first.")
        if (indexed := training_set.details.indexed) and indexed.erased:
            raise ConflictError(
                "Erased people's files were found in it, which their certificates show as a doubt. "
                "Delete those files, and index it, before you remove it."
            )
        training_set.note(is_stale=True)
    drop(actor, training_set)


def drop(actor: User | None, training_set: TrainingSet) -> None:
    system = training_set.system
    with vectors.open_store() as store:
        Index(store, training_set).drop()
        # No later scan would know these vectors' bytes.
        store.scrub()
    with transaction.atomic():
        ledger.append(Action.TRAINING_SET_REMOVED, actor=actor, system=system.pk)
        system.delete()
        Case.objects.rescan_soon()
