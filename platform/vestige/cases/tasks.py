"""Work in systems that Vestige cannot reach. An open task keeps the erasure pending."""

from uuid import UUID

from django.utils import timezone

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest, State, Task
from vestige.cases.states import changing, record, rescan_soon
from vestige.errors import ConflictError
from vestige.gallery.models import Person
from vestige.organisation.models import OutsideSystem
from vestige.registry.models import Deployment


def standing_systems() -> list[str]:
    """Where anybody who is enrolled may be."""
    holders = Deployment.objects.filter(holds_templates=True, retired_at=None)
    names = [OutsideSystem.objects.values_list("name"), holders.values_list("name")]
    return sorted({name for rows in names for (name,) in rows})


def add_standing(case: ErasureRequest) -> None:
    for system in standing_systems():
        case.tasks.get_or_create(system=system)


def add(*, actor: User, case_id: UUID, system: str, note: str = "") -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        # The last scan would miss it.
        is_scanned = case.person_id and not Person.objects.filter(id=case.person_id).exists()
        if case.state == State.FINALISING or is_scanned:
            raise ConflictError("The last scan has begun, so no task can be added now.")
        case.check_names_nobody(system, "A system's name")
        if not case.tasks.get_or_create(system=system)[1]:
            raise ConflictError("There is already a task for that system.")
        record(case, "task.added", actor, note=f"{system}. {note}")


def complete(
    *, actor: User, task_id: UUID, outcome: str, exemption: str = "", note: str = ""
) -> None:
    is_kept = outcome == Task.Outcome.KEPT
    actor.require(Duty.HANDLE_REQUESTS if is_kept else Duty.CARRY_OUT)
    if is_kept != bool(exemption):
        raise InputError("Choose an exception if the data is kept, and only then.")
    with changing(Task.objects.get(id=task_id).case_id) as case:
        if case.state == State.RECEIVED or case.hold:
            raise ConflictError("Delete nothing while the request is unapproved or on hold.")
        task = case.tasks.get(id=task_id)
        if task.done_at:
            raise ConflictError("This task has been done already.")
        task.outcome, task.exemption, task.done_at = outcome, exemption, timezone.now()
        task.save()
        record(case, f"task.{outcome}", actor, note=f"{task.system}. {note}")
    if not case.tasks.filter(done_at=None).exists():
        rescan_soon(case.id)
