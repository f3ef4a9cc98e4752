"""A legal hold stops an erasure."""

import json
from collections.abc import Iterable
from datetime import date

from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.law import Exemption, offer_grounds
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Day
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.letters import notify, write
from vestige.notices.models import Kind
from vestige.workflow import batches
from vestige.workflow.casework.systems import tasks
from vestige.workflow.step import MATCHED, VERIFIED, NoteForm, ReasonForm, step

_DELETING = "Their data is being deleted, or has been, so it cannot be held."


class HoldForm(ReasonForm):
    field_order = ["ground", "until"]
    ground = Choice(choices=Exemption)
    until = Day(label="Review it by")

    def fit(self, case: Case) -> None:
        offer_grounds(self.fields["ground"], case.regime)


@step(
    "hold",
    title="Place a legal hold",
    button="Hold",
    warning="Nothing more is erased until you lift it. The deadline keeps running.",
    done="The request is on hold.",
    form=HoldForm,
    needs=[VERIFIED, MATCHED, (lambda case: _is_in(case, *Person.SEARCHABLE), _DELETING)],
    notice=Kind.HOLD,
)
def place_hold(case: Case, actor: User, ground: str, until: date, reason: str) -> None:
    """`until` is when to look at it again. A hold never ends by itself."""
    if until <= timezone.localdate():
        raise InputError("The day of review must lie ahead.")
    # With its row locked, no worker can take a waiting step until the hold is in place.
    list(case.jobs.select_for_update().filter(state=Job.State.QUEUED))
    deleting = case.jobs.filter(kind__in=[Job.Kind.SEAL, Job.Kind.FINALISE], state="running")
    if deleting.exists() or any(task.is_busy for task in case.tasks.all()):
        raise ConflictError(_DELETING)
    case.hold, case.hold_until = ground, until
    case.tasks.update(next_try_at=None)
    batches.leave(case)
    case.log(Action.HOLD_PLACED, actor, note=reason, ground=ground, until=until.isoformat())
    notify(case, Kind.HOLD, ground=Exemption(ground).label, until=until, reason=reason)


def tell_of_hold(held: Case, newcomers: Iterable[Case]) -> None:
    """They were merged into it after it was placed."""
    placed = Entry.objects.filter(case_id=held.id, action=Action.HOLD_PLACED).latest("sequence")
    reason, ground = held.file.text(json.loads(placed.details).get("note")), Exemption(held.hold)
    for each in (each for each in newcomers if each.verified_at):
        write(each, Kind.HOLD, ground=ground.label, until=held.hold_until, reason=reason)


@step(
    "lift-hold",
    title="Lift the legal hold",
    button="Lift the hold",
    warning="An approved erasure goes on at once, and cannot be undone.",
    done="The hold is lifted.",
    form=NoteForm,
    needs=[(lambda case: case.hold, "This request is not on hold.")],
    notice=Kind.HOLD_LIFTED,
)
def lift_hold(case: Case, actor: User, note: str = "") -> None:
    case.hold, case.hold_until = "", None
    case.log(Action.HOLD_LIFTED, actor, note=note)
    notify(case, Kind.HOLD_LIFTED)
    tasks.announce(case)


def _is_in(case: Case, *states: Person.State) -> bool:
    return Person.objects.filter(id=case.record_id, state__in=states).exists()
