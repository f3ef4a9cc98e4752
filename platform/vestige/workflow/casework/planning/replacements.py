"""A request that waits for a model to be replaced by one that was trained without the person."""

from datetime import date, timedelta

from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.models import Case, State
from vestige.core.errors import InputError
from vestige.core.forms import Day
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.workflow.step import ReasonForm, step

_LONGEST_WAIT = timedelta(days=3 * 366)


def checked_day(day: date | None) -> date:
    if day is None or not timedelta() < day - timezone.localdate() <= _LONGEST_WAIT:
        raise InputError(
            "Give the day by which the model will be replaced. It lies within the next three years."
        )
    return day


class NewDayForm(ReasonForm):
    field_order = ["until"]
    until = Day(label="The day by which it will now be replaced")


@step(
    "replace-by",
    operation="move_replacement",
    title="Change the day of the replacement",
    button="Change the day",
    warning="The person is sent this notice.",
    is_grave=False,
    done="The day is changed.",
    form=NewDayForm,
    needs=[
        (
            lambda case: case.replace_by and case.state == State.PENDING,
            "This request is not waiting for a model to be replaced.",
        )
    ],
    notice=Kind.NEW_DAY,
)
def move(case: Case, actor: User, until: date, reason: str) -> None:
    case.replace_by = checked_day(until)
    case.log(Action.REPLACEMENT_MOVED, actor, note=reason, until=until.isoformat())
    notify(case, Kind.NEW_DAY, until=until, reason=reason)
    Case.objects.rescan_soon(case.id)
