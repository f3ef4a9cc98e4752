"""Go back to an earlier version, hold it, or destroy it. Nothing here undoes an erasure."""

from collections.abc import Mapping
from datetime import date

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.cases import exclusions
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError, InputError
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.recovery import backup_keys
from vestige.registry import services as registry
from vestige.registry import work_folders
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews import decoders


def check_undisturbed(model: RegisteredModel) -> None:
    """An erasure under way is measured against the live version and its templates."""
    for case in Case.objects.erasing_from(model):
        raise ConflictError(f"{case} is being erased from {model}. Finish that first.")


@transaction.atomic
def roll_back(*, actor: User, version: ModelVersion) -> Job:
    actor.require(Duty.MANAGE_MODELS)
    registry.lock(version.model)
    version.refresh_from_db()
    exclusions.check_holds_nobody_erased(version.sha256, version.model, str(version))
    check_undisturbed(version.model)
    if version.state != ModelVersion.State.SUPERSEDED or not version.path.exists():
        raise ConflictError(f"{version} is live, or its weights have been destroyed.")
    switch_to(version, (version.last_run_as or {}) | {"same_as_space": version.last_space})
    ledger.append(Action.MODEL_ROLLED_BACK, actor=actor, sha256=version.sha256)
    return enqueue(Job.Kind.REINDEX, model=version.model)


def switch_to(version: ModelVersion, run_as: Mapping[str, object]) -> None:
    """Make live a version whose embeddings the stored vectors know nothing of.

    `run_as` has those of the model's fields that change with it, such as its threshold.
    """
    model, row = version.model, RegisteredModel.objects.filter(id=version.model_id)
    registry.make_live(version)
    row.recognisers().update(space=F("space") + 1, same_as_space=None)
    if run_as:
        row.update(**run_as)
    Case.objects.rescan_soon()
    model.decoders.filter(destroyed_at=None).update(destroyed_at=timezone.now())


@transaction.atomic
def hold(*, actor: User, version: ModelVersion, until: date) -> None:
    """Every erasure of somebody whom it may hold stays pending that long."""
    actor.require(Duty.TRACK_COPIES)
    if until < timezone.localdate():
        raise InputError("That day has passed.")
    registry.lock(version.model)
    version.refresh_from_db()
    is_kept = version.state == ModelVersion.State.LIVE or version.is_held
    if not (is_kept and version.path.exists()):
        raise ConflictError(f"The weights of {version} are not there to be held.")
    _set_hold(actor, version, until)


@transaction.atomic
def end_hold(*, actor: User, version: ModelVersion) -> None:
    actor.require(Duty.TRACK_COPIES)
    registry.lock(version.model)
    _set_hold(actor, version, None)
    transaction.on_commit(destroy_unheld)


def _set_hold(actor: User, version: ModelVersion, until: date | None) -> None:
    ModelVersion.objects.filter(id=version.id).update(held_until=until)
    day = until.isoformat() if until else None
    ledger.append(Action.WEIGHTS_HOLD_CHANGED, actor=actor, sha256=version.sha256, until=day)
    Case.objects.rescan_soon()


def destroy_unheld() -> None:
    """A version that an erasure has just replaced is left to that erasure, and its control scan."""
    erasing = [m for c in Case.objects.filter(state=State.FINALISING) for m in c.plan.model_ids]
    for model in RegisteredModel.objects.exclude(id__in=erasing):
        registry.destroy_retired_weights(model)
        decoders.delete_retired_files(model)
    work_folders.clear_abandoned()
    backup_keys.destroy_retired()
