"""Erase those who fall due under the retention schedule, as if each had asked."""

from collections.abc import Collection
from datetime import date
from typing import Literal
from uuid import UUID

from django import forms
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field

from vestige.accounts.models import Duty, User
from vestige.cases.deadlines import GDPR_APPLIES_FROM
from vestige.cases.law import Ground
from vestige.cases.models import Case, Channel
from vestige.cases.plan import REPLACE
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Day, Form
from vestige.gallery import attendance
from vestige.gallery.identifiers import identifier_of
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.planning import approval, replacements
from vestige.workflow.enrolment import leavers
from vestige.workflow.moves import changing

MOST_AT_ONCE = 50
_LONGEST_PERIOD = 18_250


class Leaver(BaseModel):
    person_id: UUID
    identifier: str
    due_on: date
    rule: str
    is_held: bool = Field(description="A request, a legal hold or a restriction concerns them.")

    @classmethod
    def of(cls, due: attendance.Due) -> "Leaver":
        identifier, is_held = identifier_of(due.person.id) or "", leavers.is_claimed(due.person)
        said = {"identifier": identifier, "due_on": due.on, "rule": due.rule, "is_held": is_held}
        return cls(person_id=due.person.id, **said)


class LeaverOutcome(BaseModel):
    person_id: UUID
    request_id: UUID | None = None
    status: Literal["approved", "opened", "left_out"]
    cause: str = ""


class ScheduleForm(Form):
    days_after_leaving = forms.IntegerField(
        label="Days for which we keep somebody's data after they leave",
        help_text="Leave it empty to have no such period.",
        min_value=0,
        max_value=_LONGEST_PERIOD,
        required=False,
    )
    days_after_last_visit = forms.IntegerField(
        label="Days for which we keep it after their last visit",
        help_text="Three years are 1095 days. Whichever period ends first counts.",
        min_value=1,
        max_value=_LONGEST_PERIOD,
        required=False,
    )


class ErasingForm(Form):
    replace_by = Day(
        label="Leave each model as it is, and replace it by",
        help_text="For an owner who trains anew regularly. Leave it empty, and they are erased "
        "from each model in its usual way.",
        required=False,
    )
    only_open = forms.BooleanField(
        label="Only open a file for each, and approve nothing",
        help_text="You can then put it on legal hold, or choose its plan.",
        required=False,
    )


def due() -> list[attendance.Due]:
    """The longest overdue first, but those with an open request last."""
    held = set(Case.objects.open().values_list("pseudonym", flat=True))
    return sorted(attendance.due(), key=lambda each: (each.person.pseudonym in held, each.on))


def is_anybody_waiting() -> bool:
    return any(not leavers.is_claimed(each.person) for each in attendance.due())


def erase(
    *,
    actor: User,
    people: Collection[UUID],
    replace_by: date | None = None,
    only_open: bool = False,
) -> list[LeaverOutcome]:
    """A file that cannot be approved as it is stays open, for an officer to see to."""
    actor.require(Duty.HANDLE_REQUESTS)
    if not 0 < len(people) <= MOST_AT_ONCE:
        raise InputError(f"Choose between 1 and {MOST_AT_ONCE} people.")
    _check_dates_are_current()
    plan = (
        {"method": REPLACE, "replace_by": replacements.checked_day(replace_by)}
        if replace_by
        else {}
    )
    taken = []
    for person in dict.fromkeys(people):
        result = LeaverOutcome(person_id=person, status="left_out")
        try:
            result.request_id, result.status = _open(actor, person).id, "opened"
            if not only_open:
                approval.approve(actor=actor, case_id=result.request_id, **plan)
                result.status = "approved"
        except (ConflictError, InputError) as error:
            result.cause = str(error)
        taken.append(result)
    return taken


def _check_dates_are_current() -> None:
    last = (
        Entry.objects.filter(action__in=(Action.BACKUP_RESTORED, Action.ATTENDANCE_REPORTED))
        .order_by("sequence")
        .last()
    )
    if last and last.action == Action.BACKUP_RESTORED:
        raise ConflictError(
            "A restore may have lost later visits. Have your systems report their dates again."
        )


@transaction.atomic
def _open(actor: User, person_id: UUID) -> Case:
    leaver = next(map(Leaver.of, list(attendance.due(person_id))), None)
    if not (leaver and leaver.identifier):
        raise ConflictError("They are not due.")
    if leaver.is_held:
        raise ConflictError("A request, a legal hold or a restriction concerns them.")
    filed = file_case(
        actor=actor,
        subject=leaver.identifier,
        received=max(leaver.due_on, GDPR_APPLIES_FROM),
        ground=Ground.NOT_NEEDED,
        channel=Channel.RETENTION,
    )
    with changing(filed.id) as case:
        case.verified_at = timezone.now()  # There is no sender to confirm.
        case.log(Action.RETENTION_DUE, actor, rule=leaver.rule)
    return case
