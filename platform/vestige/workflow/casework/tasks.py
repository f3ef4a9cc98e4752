"""Work in outside systems. An open task keeps the erasure pending."""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.utils import timezone

from unlearning.tables import clean_identifier
from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Lookalike, State, Task
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError, CorruptionError, InputError
from vestige.core.forms import Line, Text
from vestige.gallery.models import Person
from vestige.organisation.models import OutsideSystem, Way
from vestige.registry.models import Deployment
from vestige.workflow.moves import changing
from vestige.workflow.step import StepForm, step

MISFILED = "Outside copies of misfiled photos"


def standing_systems() -> list[str]:
    """Where anybody who is enrolled may be."""
    holders = Deployment.objects.filter(holds_templates=True, retired_at=None)
    names = [OutsideSystem.objects.values_list("name"), holders.values_list("name")]
    return sorted({name for rows in names for (name,) in rows})


def add_standing(case: Case) -> None:
    """Call in a transaction, once the request is approved."""
    for system in standing_systems() if case.plan.has_identifier else ():
        case.tasks.get_or_create(system=system)
    # An outside system is searched by identifier, so it would keep these.
    misfiled = case.lookalikes.filter(verdict=Lookalike.Verdict.SOME_PHOTOS)
    if misfiled.exists() and standing_systems():
        case.tasks.get_or_create(system=MISFILED)
    for each in case.with_joined():
        if identifier := each.file.details().identifier:
            Notes(each.id).keep_identifier(identifier)
    announce(case)


def announce(case: Case) -> None:
    """Set connectors and connected systems going on each task that they have yet to hear of."""
    if not (may_delete(case) and case.plan.has_identifier):
        return
    for task in case.tasks.filter(done_at=None, next_try_at=None):
        case.tasks.filter(id=task.id).update(next_try_at=timezone.now())
        case.log("task.due", task=str(task.id))


def may_delete(case: Case) -> bool:
    return case.is_open and case.state != State.RECEIVED and not case.hold


def identifiers_of(case: Case) -> list[str]:
    """Every one that the person is known under."""
    if case.frozen_plan and not case.plan.has_identifier:
        return []
    identifiers = [
        each.file.details().identifier or Notes(each.id).identifier() for each in case.with_joined()
    ]
    if not all(identifiers):
        raise CorruptionError("The request's file has lost their identifier.")
    return identifiers


def _is_unscanned(case: Case) -> bool:
    is_scanned = case.person_id and not Person.objects.filter(id=case.person_id).exists()
    return not (case.state == State.FINALISING or is_scanned)


class NewTaskForm(StepForm):
    system = Line(label="Name of the system", help_text="The certificate prints it.")
    note = Text(label="What must be done there", required=False, rows=2)


@step(
    "task",
    operation="add_task",
    title="Add a task for an outside system",
    intro="No certificate is issued until it is done.",
    button="Add the task",
    form=NewTaskForm,
    needs=[(_is_unscanned, "The last scan has begun, so no task can be added now.")],
)
def add(case: Case, actor: User, system: str, note: str = "") -> None:
    case.check_names_nobody(system, "A system's name")
    if not case.tasks.get_or_create(system=system)[1]:
        raise ConflictError("There is already a task for that system.")
    case.log("task.added", actor, note=f"{system}. {note}")
    announce(case)


def keep(case: Case, actor: User, systems: Collection[str], exemption: str) -> None:
    """On approval, since a connected system deletes at once."""
    if bool(systems) != bool(exemption) or not set(systems) <= set(standing_systems()):
        raise InputError("To keep data in outside systems, choose both them and the exception.")
    for system in systems:
        task, _ = case.tasks.get_or_create(system=system)
        task.exemption = exemption
        settle(task, Task.Outcome.KEPT, Way.STAFF)
        case.log("task.kept", actor, note=system, task=str(task.id))


def complete(
    *,
    actor: User,
    task_id: UUID,
    outcome: str,
    identifiers: Collection[str],
    exemption: str = "",
    note: str = "",
) -> None:
    """`identifiers` are those that were looked for. More may have turned up meanwhile."""
    task, is_kept = Task.objects.seen_by(actor).get(id=task_id), outcome == Task.Outcome.KEPT
    actor.require(Duty.HANDLE_REQUESTS if is_kept else Duty.CONFIRM_TASKS)
    if is_kept != bool(exemption):
        raise InputError("Choose an exception if the data is kept, and only then.")
    if has_connector(task):
        actor.require(Duty.HANDLE_REQUESTS)
        if not (is_kept or note.strip()):
            raise InputError("Its connector has not confirmed this. Note how you checked it.")
    with changing(task.case_id) as case:
        task.refresh_from_db()
        check_is_due(case, task)
        if actor.is_system and not case.plan.has_identifier:
            raise ConflictError("They have no identifier, so only staff can look for them.")
        if not set(identifiers_of(case)) <= set(map(clean_identifier, identifiers)):
            raise ConflictError("That leaves out one of their identifiers. Read the task again.")
        if task.records and outcome == Task.Outcome.NOTHING:
            raise InputError("Its connector found records of theirs, so it did hold something.")
        if not is_kept and Notes(task.id).undecided():
            raise ConflictError(
                "Its connector found records that may be theirs. Decide on them first."
            )
        task.exemption = exemption
        settle(task, outcome, Way.ITSELF if actor.is_system else Way.STAFF)
        case.log(f"task.{outcome}", actor, note=f"{task.system}. {note}", task=str(task.id))
    Notes(task.id).destroy_probes()
    if not case.tasks.filter(done_at=None).exists():
        Case.objects.rescan_soon(case.id)


def check_is_due(case: Case, task: Task) -> None:
    if not may_delete(case):
        raise ConflictError("Delete nothing while the request is unapproved or on hold.")
    if task.done_at:
        raise ConflictError("This task has been done already.")


def keeps_photos(case: Case) -> bool:
    """A connector searches with a few until its last look, when the vault's may be long gone."""
    return any(Notes(task.id).probes() for task in case.tasks.all())


def has_connector(task: Task) -> bool:
    return OutsideSystem.objects.filter(name=task.system).exclude(address="").exists()


def settle(task: Task, outcome: str, confirmed_by: str, searched_by: Sequence[str] = ()) -> None:
    task.searched_by = list(searched_by)
    task.outcome, task.confirmed_by, task.done_at = outcome, confirmed_by, timezone.now()
    task.cause, task.tries, task.next_try_at, task.busy_until = "", 0, None, None
    task.save()


def reopen(task: Task, cause: str = "") -> None:
    task.outcome, task.confirmed_by, task.done_at, task.cause = "", "", None, cause
    task.searched_by = []


def start_over(case: Case) -> None:
    """More of the person has turned up, of which whoever did these tasks knew nothing."""
    for task in case.tasks.exclude(outcome=Task.Outcome.KEPT):
        reopen(task)
        task.next_try_at, task.busy_until, task.is_probed = None, None, False
        task.save()
