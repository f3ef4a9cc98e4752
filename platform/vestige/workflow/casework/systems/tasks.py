"""Work in outside systems. An open task keeps the erasure pending."""

from collections.abc import Collection
from uuid import UUID

from django.utils import timezone

from unlearning.readers.tables import clean_identifier
from vestige.accounts.models import Duty, User
from vestige.cases.holders import Holders
from vestige.cases.law import is_offered
from vestige.cases.models import Case, Lookalike, State, Task
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError, CorruptionError, InputError
from vestige.core.forms import Line, Text
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.gallery.sites import present_names
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation, OutsideSystem, Way
from vestige.provenance.queries import record_of
from vestige.provenance.sites import sites_ever
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.training_sets import sets
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.set_notes import Obstacle
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.moves import changing
from vestige.workflow.step import StepForm, step
from vestige.workflow.training_sets import erasing

MISFILED = "Outside copies of misfiled photos"
TRAINING_PHOTOS = "Training photos kept outside Vestige"
CHECKPOINTS = "Checkpoints and experiments kept outside Vestige"
IMPORTS = "Files that photos were imported from"


def sites_of_systems() -> dict[str, str]:
    """Where anybody who is enrolled may be, each with its site."""
    holders = Deployment.objects.filter(holds_templates=True, retired_at=None)
    systems, sites = OutsideSystem.objects.exclude(way=Way.CHECKPOINTS), dict[str, str]()
    for name, site in (r for rows in (systems, holders) for r in rows.values_list("name", "site")):
        sites[name] = site if sites.get(name, site) == site else ""
    return sites


def standing_systems(sites: Collection[str] | None = None) -> list[str]:
    """Of these sites, and of none. Without `sites`, all of them."""
    every = sites_of_systems().items()
    return sorted(name for name, site in every if sites is None or site in ("", *sites))


def systems_for(case: Case) -> list[str]:
    sites = case.plan.sites if case.frozen_plan else sites_of_person(case)
    return standing_systems(sites and present_names(sites))


def sites_of_person(case: Case) -> list[str] | None:
    whole = case.lookalikes.filter(verdict=Lookalike.Verdict.SAME_PERSON)
    own = [case.person_id] if case.person_id else []
    return sites_ever([*own, *whole.values_list("person_id", flat=True)], case.pseudonyms())


def recognising_systems(case: Case) -> list[str]:
    """Those of their sites, without the training sets."""
    names = {each.name for each in TrainingSet.all()}
    return [system for system in systems_for(case) if system not in names]


def add_standing(case: Case) -> None:
    """Call in a transaction, once the request is approved."""
    names = systems_for(case) if case.plan.has_identifier else []
    ticked = list(case.lookalikes.filter(verdict=Lookalike.Verdict.SOME_PHOTOS))
    names += [decision.training_set for decision in ticked if decision.training_set]
    # An outside system is searched by identifier, so it would keep these.
    has_systems = set(standing_systems()) - {each.name for each in TrainingSet.all()}
    names += [MISFILED] * any(has_systems and not each.training_set for each in ticked)
    names += [TRAINING_PHOTOS] * bool(case.plan.has_record and trained_outside_sets(case))
    names += [IMPORTS] * (case.plan.was_imported and not Organisation.current().keeps_no_imports)
    models = {model.id for model in Holders(case).models}
    names += [each.name for each in CheckpointFolder.all() if each.details.model_id in models]
    names += [CHECKPOINTS] * bool(checkpoints_unregistered(case))
    for system in names:
        case.tasks.get_or_create(system=system)
    for each in case.with_joined():
        # A restore loses the file of a request that is younger than the backup.
        if identifier := each.file.details().identifier or identifier_of(each.record_id):
            Notes(each.id).keep_identifier(identifier)
    announce(case)


def is_of_training_photos(task: Task) -> bool:
    is_of_set = task.confirmed_by == Way.TRAINING_SET or TrainingSet.named(task.system)
    return bool(is_of_set) or task.system in (TRAINING_PHOTOS, IMPORTS)


def is_of_checkpoints(task: Task) -> bool:
    is_of_folder = task.confirmed_by == Way.CHECKPOINTS or CheckpointFolder.named(task.system)
    return bool(is_of_folder) or task.system == CHECKPOINTS


def checkpoints_unregistered(case: Case, *, is_declared: bool = False) -> list[str]:
    """The models that may have learnt from them, and that have no folder of checkpoints on record.

    `is_declared` says whether those are wanted whose owner says that there is none, or the rest.
    """
    registered = {each.details.model_id for each in CheckpointFolder.all()}
    models = {v.model for v in Holders(case).versions if v.state in ModelVersion.RELEASED}
    unlisted = (model for model in models if model.id not in registered)
    return sorted(model.name for model in unlisted if model.has_no_checkpoints == is_declared)


def trained_outside_sets(case: Case, *, is_declared: bool = False) -> list[str]:
    """The recognisers that may have learnt from them, and that have no training set on record.

    `is_declared` says whether those are wanted whose owner says that there is none, or the rest.
    """
    versions = ModelVersion.objects.filter(
        model__in=RegisteredModel.objects.recognisers().filter(has_no_training_set=is_declared),
        state__in=ModelVersion.RELEASED,
    )
    if not versions:
        return []
    record = record_of(case.pseudonym)
    learnt = (v for v in versions if record.membership(v.sha256, case.pseudonym).may_hold)
    return sorted({version.model.name for version in sets.versions_without_a_set(learnt)})


def announce(case: Case) -> None:
    """Set connectors and connected systems going on each task that they have yet to hear of.

    A training set waits until the models are dealt with, since an erasure needs its photos.
    """
    if not may_delete(case):
        return
    needs_photos = Person.objects.filter(id=case.record_id, state=Person.State.SEALED).exists()
    training_sets = {each.name for each in TrainingSet.all()}
    for task in case.tasks.filter(done_at=None, next_try_at=None):
        can_begin = case.plan.has_identifier or is_of_checkpoints(task)
        if not needs_photos if task.system in training_sets else can_begin:
            case.tasks.filter(id=task.id).update(next_try_at=timezone.now())
            case.log(Action.TASK_DUE, task=str(task.id))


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


def is_unscanned(case: Case) -> bool:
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
    needs=[(is_unscanned, "The last scan has begun, so no task can be added now.")],
)
def add(case: Case, actor: User, system: str, note: str = "") -> None:
    case.check_names_nobody(system, "A system's name")
    if not case.tasks.get_or_create(system=system)[1]:
        raise ConflictError("There is already a task for that system.")
    case.log(Action.TASK_ADDED, actor, note=f"{system}. {note}")
    announce(case)


def keep(case: Case, actor: User, systems: Collection[str], exemption: str) -> None:
    """On approval, since a connected system deletes at once."""
    if bool(systems) != bool(exemption) or not set(systems) <= set(standing_systems()):
        raise InputError("To keep data in outside systems, choose both them and the exception.")
    for system in systems:
        task, _ = case.tasks.get_or_create(system=system)
        task.exemption = exemption
        task.settle(Task.Outcome.KEPT, Way.STAFF)
        case.log(Action.TASK_KEPT, actor, note=system, task=str(task.id))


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
    if not is_offered(exemption, task.case.regime):
        raise InputError("The law of this request has no such exception.")
    if has_connector(task):
        actor.require(Duty.HANDLE_REQUESTS)
        if not (is_kept or note.strip()):
            raise InputError("Its connector has not confirmed this. Note how you checked it.")
    if not is_kept:
        erasing.check_not_seen(task)
        if CheckpointFolder.named(task.system) and _weights_left(task):
            raise ConflictError("Vestige last saw weights there that may hold them.")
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
        task.exemption, task.gaps = exemption, {}
        task.settle(outcome, Way.ITSELF if actor.is_system else Way.STAFF)
        case.log(Action(f"task.{outcome}"), actor, note=f"{task.system}. {note}", task=str(task.id))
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


def listed_records(task: Task) -> list[str]:
    """The ids that its connector has found: in a training set, the files that are to go."""
    if task.done_at:
        return []
    if TrainingSet.named(task.system):
        return Notes(task.id).on_files().waiting.get(Obstacle.FILES, [])
    if CheckpointFolder.named(task.system):
        return _weights_left(task)
    return sorted(record.id for record in Notes(task.id).records())


def _weights_left(task: Task) -> list[str]:
    folder, holders = CheckpointFolder.named(task.system), Holders(task.case)
    return sorted(folder.holding(holders.record, holders.may_hold)) if folder else []


def has_connector(task: Task) -> bool:
    return OutsideSystem.objects.filter(name=task.system).exclude(address="").exists()


def reopen(task: Task, cause: str = "") -> None:
    task.outcome, task.confirmed_by, task.done_at, task.cause = "", "", None, cause
    task.searched_by = []


def start_over(case: Case) -> None:
    """More of the person has turned up, of which whoever did these tasks knew nothing."""
    for task in case.tasks.exclude(outcome=Task.Outcome.KEPT):
        reopen(task)
        task.next_try_at, task.busy_until, task.is_probed = None, None, False
        task.save()
