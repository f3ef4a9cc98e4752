"""A legal hold stops an erasure. A restriction leaves the data stored, and unused."""

from datetime import date

from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.law import Exemption, offer_grounds
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Day
from vestige.gallery import descriptions, vectors
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow import batches
from vestige.workflow.casework import tasks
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
    case.log("hold.placed", actor, note=reason, ground=ground, until=until.isoformat())
    notify(case, Kind.HOLD, ground=Exemption(ground).label, until=until, reason=reason)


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
    case.log("hold.lifted", actor, note=note)
    notify(case, Kind.HOLD_LIFTED)
    tasks.announce(case)


@step(
    "restrict",
    operation="restrict_use",
    title="Restrict the use of their data",
    button="Restrict",
    warning="They are no longer recognised here. Tell your outside systems yourself.",
    done="Their data is only stored from now on.",
    form=NoteForm,
    needs=[
        *(VERIFIED, MATCHED),
        (lambda case: _is_in(case, Person.State.ENROLLED), "Their data is out of use already."),
    ],
    notice=Kind.RESTRICTION,
)
def restrict(case: Case, actor: User, note: str = "") -> None:
    """Their templates leave the gallery, and no training, audit or export uses their photos."""
    case.is_restricted = True
    _index_as(Person.objects.select_for_update().get(id=case.record_id), Person.State.RESTRICTED)
    case.log("restriction.placed", actor, note=note)
    notify(case, Kind.RESTRICTION)


def _may_lift(case: Case) -> bool:
    return case.is_restricted and not case.notices.filter(
        kind=Kind.RESTRICTION_LIFTING, sent_at=None
    )


@step(
    "lift-restriction",
    operation="lift_restriction",
    title="Lift the restriction",
    button="Tell them, then lift it",
    warning="It is lifted when this notice has gone out.",
    done="The notice is written.",
    form=ReasonForm,
    needs=[(_may_lift, "There is no restriction to lift, or its notice waits to be sent.")],
    may_be_closed=True,
    notice=Kind.RESTRICTION_LIFTING,
)
def announce_lifting(case: Case, actor: User, reason: str) -> None:
    """Article 18(3): they must be told first, so it is lifted when the notice has gone out."""
    case.log("restriction.lifting", actor, note=reason)
    notify(case, Kind.RESTRICTION_LIFTING, reason=reason)


def _is_in(case: Case, *states: Person.State) -> bool:
    return Person.objects.filter(id=case.record_id, state__in=states).exists()


def lift_restriction(case: Case) -> None:
    restricted = Person.objects.select_for_update().filter(state=Person.State.RESTRICTED)
    if case.is_restricted and (person := restricted.filter(id=case.record_id).first()):
        _index_as(person, Person.State.ENROLLED)
        case.log("restriction.lifted")
    case.is_restricted = False


def _index_as(person: Person, state: Person.State) -> None:
    person.state = state
    person.save()
    with vectors.open_store() as store:
        vectors.forget(store, person.id)
        descriptions.index(store, person, descriptions.of_person(person.id))
