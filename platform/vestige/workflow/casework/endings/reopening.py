"""Open a request, or a task, again that was ended by mistake."""

import json
from functools import partial

from django import forms
from django.db import transaction

from vestige.accounts.models import User
from vestige.cases import states
from vestige.cases.models import Case, State, Task
from vestige.connectors.notes import Notes
from vestige.core.forms import Text
from vestige.gallery.models import Person
from vestige.gallery.sites import site_of
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.letters import notify
from vestige.notices.models import OUTCOMES, Kind, Notice
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.handling import clocks
from vestige.workflow.casework.matching import records
from vestige.workflow.casework.systems import tasks
from vestige.workflow.moves import changing
from vestige.workflow.step import NOT_PURGED, ReasonForm, StepForm, step

_SEPARATED = "Another request that we had taken to be the same is now dealt with apart."


@step(
    "reopen",
    operation="reopen_request",
    title="Open it again",
    intro="This undoes a merge, a refusal, a withdrawal or a finding of no record.",
    button="Open it again",
    warning="Its deadline counts as if it had never been closed, and the person is told.",
    is_grave=False,
    done="The request is open again.",
    form=ReasonForm,
    needs=[
        (
            lambda case: case.state in states.leading_to(State.RECEIVED),
            "Only a request that was closed without an erasure can be opened again.",
        ),
        NOT_PURGED,
    ],
    may_be_closed=True,
    notice=Kind.REOPENED,
)
def reopen(case: Case, actor: User, reason: str) -> None:
    """Photos that were destroyed when it closed must be sent again."""
    main = case.dealt_with_under
    # A site's system cannot vouch for every record.
    shares = case.verified_at and case.claimed == main.pseudonym and not site_of(case.filed_by)
    record = case.person_id or (main.person_id if shares else None)
    case.move_to(State.RECEIVED)
    case.closed_at = case.purge_on = case.duplicate_of = case.person_id = None
    # Another request may since have taken the record, or have been sent in its place.
    case.pseudonym = case.sender_key = case.refusal = ""
    case.save()
    case.log(Action.REQUEST_REOPENED, actor, note=reason)
    if main != case:
        with changing(main.id, may_be_closed=True) as main:
            _separate(case, main, actor)
    _take_back(
        case,
        Person.objects.filter(id__in=filter(None, [record]), state__in=Person.UNSEALED).first(),
    )
    endings = (*OUTCOMES, Kind.CLOSED, Kind.DUPLICATE, Kind.HOLD)
    Notice.objects.filter(case__in=case.with_followers(), kind__in=endings).lapse()
    due = clocks.due_of(case.with_followers(), clocks.extended_on(case))
    notify(case, Kind.REOPENED, reason=reason, due=due)
    clocks.recount(case, actor, _SEPARATED)


def _separate(case: Case, main: Case, actor: User) -> None:
    """It gets back the tasks and the photos that it handed over."""
    merge = Entry.objects.filter(case_id=case.id, action=Action.REQUEST_DUPLICATE).latest(
        "sequence"
    )
    handed = json.loads(json.loads(merge.details).get("handed", "{}"))
    for system in handed.get("tasks", ()):
        case.tasks.get_or_create(system=system)
    photos = {n: p for n, p in main.evidence.photos().items() if n in handed.get("photos", ())}
    case.evidence.add_photos(list(photos.values()))
    if main.state == State.RECEIVED:
        transaction.on_commit(partial(main.evidence.destroy_photos, photos))
    main.log(Action.REQUEST_SEPARATED, actor, by=case.reference)
    if main.is_open:
        clocks.recount(main, actor, _SEPARATED)


def _take_back(case: Case, person: Person | None) -> None:
    """A restriction goes with the record, to whichever request has that."""
    if person and not records.match(case, person) and case.is_restricted:
        with changing(Case.objects.open().get(person_id=person.id).id) as holder:
            holder.is_restricted = True
            holder.log(Action.RESTRICTION_PLACED)
    case.is_restricted &= bool(case.person_id)


class TaskReopeningForm(StepForm):
    task = forms.ModelChoiceField(Task.objects.none(), empty_label=None)
    note = Text(label="What was wrong", help_text="This goes on the timeline.", rows=2)

    def fit(self, case: Case) -> None:
        self.offer("task", case.tasks.exclude(done_at=None).order_by("system"))


@step(
    "reopen-task",
    title="Open a finished task again",
    button="Open it again",
    warning="A connected system deletes their data at once, even if it was marked as kept.",
    done="The task is open again.",
    form=TaskReopeningForm,
    needs=[
        (lambda case: case.tasks.exclude(done_at=None).exists(), "No task is finished."),
        (tasks.is_unscanned, "The last scan has begun, so no task can be opened now."),
    ],
)
def reopen_task(case: Case, actor: User, task: Task, note: str) -> None:
    """An outside system's records that were ruled somebody else's come up for a ruling again."""
    tasks.reopen(task)
    task.exemption, task.is_probed = "", False
    task.save()
    if not TrainingSet.named(task.system):
        Notes(task.id).drop_rulings_against()
    case.log(Action.TASK_REOPENED, actor, note=f"{task}. {note}", task=str(task.id))
    tasks.announce(case)
