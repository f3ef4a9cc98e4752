"""A legal hold stops an erasure. A restriction leaves the data stored, and unused."""

from datetime import date
from uuid import UUID

from django.utils import timezone

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.changes import record
from vestige.cases.law import Exemption
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.gallery import descriptions, vectors
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow import batches
from vestige.workflow.casework import tasks
from vestige.workflow.casework.identity import require_matched
from vestige.workflow.moves import changing


def place_hold(*, actor: User, case_id: UUID, ground: str, until: date, reason: str) -> None:
    """`until` is when to look at it again. A hold never ends by itself."""
    actor.require(Duty.HANDLE_REQUESTS)
    if until <= timezone.localdate():
        raise InputError("The day of review must lie ahead.")
    with changing(case_id) as case:
        people = Person.objects.filter(id=require_matched(case), state__in=Person.SEARCHABLE)
        # With its row locked, no worker can take a waiting step until the hold is in place.
        list(case.jobs.select_for_update().filter(state=Job.State.QUEUED))
        deleting = case.jobs.filter(kind__in=[Job.Kind.SEAL, Job.Kind.FINALISE], state="running")
        is_busy = any(task.is_busy for task in case.tasks.all())
        if deleting.exists() or is_busy or not people.exists():
            raise ConflictError("Their data is being deleted, or has been, so it cannot be held.")
        case.hold, case.hold_until = ground, until
        case.tasks.update(next_try_at=None)
        batches.leave(case)
        record(case, "hold.placed", actor, note=reason, ground=ground, until=until.isoformat())
        notify(case, Kind.HOLD, ground=Exemption(ground).label, until=until, reason=reason)


def lift_hold(*, actor: User, case_id: UUID, note: str = "") -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        if not case.hold:
            raise ConflictError("This request is not on hold.")
        case.hold, case.hold_until = "", None
        record(case, "hold.lifted", actor, note=note)
        notify(case, Kind.HOLD_LIFTED)
        tasks.announce(case)


def restrict(*, actor: User, case_id: UUID, note: str = "") -> None:
    """Their templates leave the gallery, and no training, audit or export uses their photos."""
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        person = Person.objects.select_for_update().filter(id=require_matched(case)).first()
        if case.state != State.RECEIVED or not person or person.state != Person.State.ENROLLED:
            raise ConflictError("Their data is out of use already.")
        case.is_restricted = True
        _index_as(person, Person.State.RESTRICTED)
        record(case, "restriction.placed", actor, note=note)
        notify(case, Kind.RESTRICTION)


def announce_lifting(*, actor: User, case_id: UUID, reason: str) -> None:
    """Article 18(3): they must be told first, so it is lifted when the notice has gone out."""
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id, may_be_closed=True) as case:
        waiting = case.notices.filter(kind=Kind.RESTRICTION_LIFTING, sent_at=None)
        if not case.is_restricted or waiting.exists():
            raise ConflictError("There is no restriction to lift, or its notice waits to be sent.")
        record(case, "restriction.lifting", actor, note=reason)
        notify(case, Kind.RESTRICTION_LIFTING, reason=reason)


def lift_restriction(case: Case) -> None:
    restricted = Person.objects.select_for_update().filter(state=Person.State.RESTRICTED)
    if case.is_restricted and (person := restricted.filter(id=case.record_id).first()):
        _index_as(person, Person.State.ENROLLED)
        record(case, "restriction.lifted")
    case.is_restricted = False


def _index_as(person: Person, state: Person.State) -> None:
    person.state = state
    person.save()
    with vectors.open_store() as store:
        vectors.forget(store, person.id)
        descriptions.index(store, person, descriptions.of_person(person.id))
