"""Go back to an earlier version, hold it, or destroy it. Nothing here undoes an erasure."""

from datetime import date

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from audits.findings import Result
from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest, State
from vestige.cases.states import rescan_soon
from vestige.errors import ConflictError
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.recovery import backup_keys, journal
from vestige.registry import decoders, work_folders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews.services import accepted_report

LINK_RESTORED = "link.restored"


def later_erasures(version: ModelVersion) -> list[ModelVersion]:
    later = version.model.versions.filter(
        origin=ModelVersion.Origin.ERASURE, state__in=ModelVersion.RELEASED
    )
    return list(later.filter(number__gt=version.number))


def check_holds_nobody_erased(version: ModelVersion) -> None:
    if later := later_erasures(version):
        raise ConflictError(
            f"{version} is from before the erasure that made version {later[0].number}."
        )
    if version.state not in ModelVersion.RELEASED:
        raise ConflictError(f"{version} was never released.")
    under_way = ErasureRequest.objects.approved().open().filter(joined_to=None)
    holding = [
        case
        for case in under_way
        if case.plan.concerns(version.model)
        and registry.standing(version, case.record_id).may_hold_them
    ]
    hashes = {ancestor.sha256 for ancestor in registry.ancestry(version)}
    holding += [
        case
        for case in ErasureRequest.objects.filter(state=State.PARTIAL)
        if case.plan.model_exemption and any(d.sha256 in hashes for d in case.plan.declarations)
    ]
    if holding:
        raise ConflictError(
            f"{version} may hold the person who asked to be erased in {holding[0]}."
        )


def check_undisturbed(model: RegisteredModel) -> None:
    """An erasure under way is measured against the live version and its templates."""
    if (
        case := ErasureRequest.objects.open()
        .filter(model=model)
        .exclude(state=State.PENDING)
        .first()
    ):
        raise ConflictError(f"{case} is being erased from {model}. Finish that first.")


@transaction.atomic
def roll_back(*, actor: User, version: ModelVersion) -> Job:
    actor.require(Duty.MANAGE_MODELS)
    registry.lock(version.model)
    version.refresh_from_db()
    check_holds_nobody_erased(version)
    check_undisturbed(version.model)
    if version.state != ModelVersion.State.SUPERSEDED or not version.path.exists():
        raise ConflictError(f"{version} is live, or its weights have been destroyed.")
    switch_to(version)
    ledger.append("model.rolled_back", actor=actor, sha256=version.sha256)
    return enqueue(Job.Kind.REINDEX, model=version.model)


def switch_to(version: ModelVersion) -> None:
    """Make live a version whose embeddings the stored vectors know nothing of."""
    model = version.model
    registry.make_live(version)
    RegisteredModel.objects.filter(id=model.id).update(space=F("space") + 1)
    model.decoders.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    transaction.on_commit(lambda: journal.record_model(model.id))


def flag_restored_links(model: RegisteredModel, *, by: str) -> None:
    """Training anew undoes what earlier erasures did to cut the link to old templates."""
    flagged = Entry.objects.filter(action=LINK_RESTORED).values("case_id")
    earlier = ErasureRequest.objects.filter(model=model, state=State.CERTIFIED)
    for case in earlier.exclude(id__in=flagged):
        if accepted_report(case, model.id).content.findings["unlinked"].result is Result.PASS:
            ledger.append(LINK_RESTORED, case_id=case.id, by=by)


@transaction.atomic
def hold(*, actor: User, version: ModelVersion, until: date) -> None:
    """Every erasure of somebody whom it may hold stays pending that long."""
    actor.require(Duty.TRACK_COPIES)
    if until < timezone.localdate():
        raise InputError("That day has passed.")
    registry.lock(version.model)
    version.refresh_from_db()
    if (
        not (version.state == ModelVersion.State.LIVE or version.is_held)
        or not version.path.exists()
    ):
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
    ledger.append("weights.hold_changed", actor=actor, sha256=version.sha256, until=day)
    transaction.on_commit(lambda: journal.record_model(version.model_id))
    rescan_soon()


def destroy_unheld() -> None:
    """A version that an erasure has just replaced is left to that erasure, and its control scan."""
    erasing = ErasureRequest.objects.filter(state=State.FINALISING, model__isnull=False)
    for model in RegisteredModel.objects.exclude(id__in=erasing.values("model")):
        registry.destroy_retired_weights(model)
        decoders.delete_retired_files(model)
    work_folders.clear_abandoned()
    backup_keys.destroy_retired()
