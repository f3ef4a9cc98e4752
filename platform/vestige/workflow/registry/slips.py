"""Take back a deployment's version, or a folder, that was put on record by mistake.

That can lift the doubt from a certificate, so one person reports it and an officer who is somebody
else approves. The ledger alone holds both, so no restore loses either.
"""

import json
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Task
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError, InputError, NotAllowedError
from vestige.core.forms import Form, Line
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.models import FILE_STORES, OutsideSystem, Way
from vestige.registry.models import Deployment, ModelVersion, Receipt
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.moves import changing
from vestige.workflow.training_sets import registering


class SlipForm(Form):
    reason = Line(
        label="How do you know that it was a mistake?",
        help_text="This stays on the ledger for good, so name nobody.",
        max_length=300,
    )


@dataclass(frozen=True)
class Slip:
    """`number` is that of the ledger entry which reports it."""

    number: int
    claim: str
    reason: str
    reported_by: str


def report_version(
    *, actor: User, deployment: Deployment, version: ModelVersion, reason: str
) -> Slip:
    _receipts(deployment.id, version.id)
    said = {"deployment": str(deployment.id), "version": str(version.id)}
    return _report(actor, f"{deployment} never had {version}.", reason, **said)


def report_folder(*, actor: User, system: OutsideSystem, reason: str) -> Slip:
    claim = f"{system} is the wrong folder, and none of its files is of our people or models."
    return _report(actor, claim, reason, system=system.pk, name=system.name)


@transaction.atomic
def _report(actor: User, claim: str, reason: str, **said: str | int) -> Slip:
    actor.require(Duty.TRACK_COPIES)
    if any(slip.claim == claim for slip in waiting()):
        raise ConflictError("That has been reported, and waits for an officer.")
    details = {"claim": claim, "reason": reason, **said}
    (entry,) = ledger.append_all([(Action.SLIP_REPORTED, details)], actor=actor, case_id=None)
    return Slip(entry.sequence, claim, reason, str(actor))


def waiting() -> list[Slip]:
    found: dict[int, Slip] = {}
    for entry in Entry.objects.filter(
        action__in=(Action.SLIP_REPORTED, Action.SLIP_CORRECTED, Action.SLIP_DECLINED)
    ):
        said = json.loads(entry.details)
        if entry.action == Action.SLIP_REPORTED:
            found[entry.sequence] = Slip(
                entry.sequence, said["claim"], said["reason"], str(entry.actor)
            )
        else:
            found.pop(said["report"], None)
    return list(found.values())


def decide(*, actor: User, number: int, is_approved: bool) -> None:
    """Whoever reported it may take the report back."""
    if number not in {slip.number for slip in waiting()}:
        raise ConflictError("That correction has been decided.")
    report = Entry.objects.get(sequence=number)
    if report.actor != actor:
        actor.require(Duty.HANDLE_REQUESTS)
    elif is_approved:
        raise NotAllowedError("You reported this, so another officer must approve it.")
    if not is_approved:
        ledger.append(Action.SLIP_DECLINED, actor=actor, report=number)
    elif "deployment" in (said := json.loads(report.details)):
        with transaction.atomic():
            receipts = _receipts(UUID(said["deployment"]), UUID(said["version"]))
            receipts.update(is_retracted=True)
            ledger.append(Action.SLIP_CORRECTED, actor=actor, report=number)
    else:
        _remove_folder(actor, number, said["system"], said["name"])


def _receipts(deployment: UUID, version: UUID) -> QuerySet[Receipt]:
    receipts = Receipt.objects.filter(deployment=deployment, version=version)
    if not receipts:
        raise InputError("It is not on record as having had that version.")
    if Deployment.objects.filter(id=deployment, version=version, retired_at=None).exists():
        raise ConflictError("First confirm the version that it does run, or retire it.")
    return receipts


def _remove_folder(actor: User, number: int, system_id: int, name: str) -> None:
    """Its open tasks go with it, and whatever it declared of who was trained on."""
    stores = OutsideSystem.objects.filter(pk=system_id, name=name, way__in=FILE_STORES)
    if (system := stores.first()) is None:
        raise ConflictError("That folder is no longer registered.")
    is_set = system.way == Way.TRAINING_SET
    if is_set and (job := registering.last_job(TrainingSet(system))) and job.is_active:
        raise ConflictError("It is being indexed. Wait until that has ended.")
    with transaction.atomic():
        for task in Task.objects.filter(system=name, done_at=None, case__closed_at=None):
            with changing(task.case_id, may_be_closed=True) as case:
                # Nobody has looked for them there, so no certificate may name it.
                transaction.on_commit(Notes(task.id).destroy)
                case.log(Action.TASK_DROPPED, actor, note=f"{name} was the wrong folder.")
                task.delete()
        lists = json.dumps(_lists_of(system_id) if is_set else [])
        ledger.append(Action.SLIP_CORRECTED, actor=actor, report=number, lists=lists)
        if is_set:
            TrainingSet(system).note(is_stale=True)
        else:
            system.delete()
            Case.objects.rescan_soon()
    if is_set:
        registering.drop(actor, TrainingSet(system))


def _lists_of(system_id: int) -> list[int]:
    """Since it was registered, because a restore may give an earlier set's number out again."""
    found = list[int]()
    for entry in Entry.objects.filter(
        action__in=(Action.TRAINING_SET_ADDED, Action.TRAINING_SET_LISTED)
    ):
        if json.loads(entry.details)["system"] == system_id:
            found = [*found, entry.sequence] if entry.action.endswith("listed") else []
    return found
