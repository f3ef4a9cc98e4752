"""A restriction leaves the data stored, and unused: here, and in each outside system."""

import json
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from vestige.accounts.models import Duty, Scope, User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice, Line
from vestige.gallery import descriptions, vectors
from vestige.gallery.models import Person
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.systems import tasks
from vestige.workflow.step import MATCHED, VERIFIED, NoteForm, ReasonForm, step


class Due(NamedTuple):
    """A system is to stop recognising somebody or, once that `is_lifted`, may do so again."""

    case_id: UUID
    system: str
    is_lifted: bool


def due(case: Case | None = None) -> list[Due]:
    """From the ledger. An approved erasure's tasks take their place."""
    entries = Entry.objects.filter(
        action__in=(Action.RESTRICTION_DUE, Action.RESTRICTION_CONFIRMED)
    )
    entries = entries.filter(case_id=case.id) if case else entries
    waiting: dict[object, Due] = {}
    for entry in entries.order_by("sequence"):
        said = json.loads(entry.details)
        waiting.pop(key := (entry.case_id, said["system"]), None)
        if entry.action == Action.RESTRICTION_DUE and entry.case_id:
            waiting[key] = Due(entry.case_id, said["system"], said["is_lifted"])
    cases = Case.objects.filter(id__in={each.case_id for each in waiting.values()})
    approved = Case.objects.approved().filter(Q(id=OuterRef("id")) | Q(id=OuterRef("duplicate_of")))
    taken_over = set(cases.filter(Exists(approved)).values_list("id", flat=True))
    return [each for each in waiting.values() if each.case_id not in taken_over]


def _tell_systems(case: Case, *, is_lifted: bool) -> None:
    for system in tasks.recognising_systems(case):
        case.log(Action.RESTRICTION_DUE, system=system, is_lifted=is_lifted)


def _is_enrolled(case: Case) -> bool:
    return Person.objects.filter(id=case.record_id, state=Person.State.ENROLLED).exists()


@step(
    "restrict",
    operation="restrict_use",
    title="Restrict the use of their data",
    button="Restrict",
    warning="They are no longer recognised here. Each outside system gets a task to stop too.",
    done="Their data is only stored from now on.",
    form=NoteForm,
    needs=[VERIFIED, MATCHED, (_is_enrolled, "Their data is out of use already.")],
    notice=Kind.RESTRICTION,
)
def restrict(case: Case, actor: User, note: str = "") -> None:
    """Their templates leave the gallery, and no training, audit or export uses their photos."""
    case.is_restricted = True
    _index_as(Person.objects.select_for_update().get(id=case.record_id), Person.State.RESTRICTED)
    case.log(Action.RESTRICTION_PLACED, actor, note=note)
    _tell_systems(case, is_lifted=False)
    notify(case, Kind.RESTRICTION, **outcomes.wording_for(case, Kind.RESTRICTION))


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
    case.log(Action.RESTRICTION_LIFTING, actor, note=reason)
    notify(case, Kind.RESTRICTION_LIFTING, reason=reason)


def lift_restriction(case: Case) -> None:
    restricted = Person.objects.select_for_update().filter(state=Person.State.RESTRICTED)
    if case.is_restricted and (person := restricted.filter(id=case.record_id).first()):
        _index_as(person, Person.State.ENROLLED)
        case.log(Action.RESTRICTION_LIFTED)
        _tell_systems(case, is_lifted=True)
    case.is_restricted = False


class FollowedForm(NoteForm):
    field_order = ["system"]
    system = Line(label="Name of the system")

    def fit(self, case: Case) -> None:
        says = {False: "no longer recognises them", True: "may recognise them again"}
        waiting = {each.system: f"{each.system} {says[each.is_lifted]}" for each in due(case)}
        self.fields["system"] = Choice(label="What has been done", choices=waiting)


@step(
    "followed",
    operation="confirm_restriction_by_hand",
    title="Record that an outside system has followed the restriction",
    button="Record it",
    done="It is recorded.",
    form=FollowedForm,
    needs=[(due, "No outside system has that still to do.")],
    may_be_closed=True,
    duty=Duty.CARRY_OUT,
    scope=Scope.HANDLE_REQUESTS,
)
def confirm_by_hand(case: Case, actor: User, system: str, note: str = "") -> None:
    confirm(case, actor, system, note=note)


def confirm(
    case: Case, actor: User, system: str, *, is_lifted: bool | None = None, note: str = ""
) -> None:
    """Call with the case's lock. `is_lifted` is as the system last read it."""
    waiting = [each for each in due(case) if each.system == system]
    if not waiting or is_lifted not in (None, waiting[0].is_lifted):
        raise ConflictError("That is done already, or has changed. Read it again.")
    case.log(Action.RESTRICTION_CONFIRMED, actor, note=note * case.file.exists(), system=system)


def _index_as(person: Person, state: Person.State) -> None:
    person.state = state
    person.save()
    with vectors.open_store() as store:
        vectors.forget(store, person.id)
        descriptions.index(store, person, descriptions.of_person(person.id))
