"""The retention schedule, and those who fall due under it."""

from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, answers_of
from vestige.api.operations import Call, Routes
from vestige.intake.attendance_file import Dates
from vestige.organisation import services
from vestige.organisation.models import Organisation
from vestige.workflow.casework import retention
from vestige.workflow.enrolment import leavers

routes = Routes("Retention")
_MOST = 1000
_Schedule: Any = body_for(retention.ScheduleForm)
_Erasing: Any = body_for(retention.ErasingForm)


class Reports(Body):
    people: list[Dates] = Field(min_length=1, max_length=_MOST)


class Reported(BaseModel):
    unknown: list[str] = Field(description="Nobody is enrolled under these, so nothing was noted.")


class Leavers(BaseModel):
    days_after_leaving: int | None
    days_after_last_visit: int | None
    count: int
    results: list[retention.Leaver] = Field(description=f"The first {_MOST:,}, with the held last.")


class LeaverErasure(_Erasing):  # type: ignore[misc]
    people: list[UUID] = Field(min_length=1, max_length=retention.MOST_AT_ONCE)


class Taken(BaseModel):
    results: list[retention.LeaverOutcome]


@routes.post("retention/schedule/", Scope.SYSTEMS)
def set_retention_schedule(call: Call, body: _Schedule) -> None:
    """Set the retention periods. One that is left out ends"""
    services.change(actor=call.user, **answers_of(retention.ScheduleForm(body.as_form_data())))


@routes.post("retention/dates/", Scope.REMOVE_PEOPLE, gives=Reported, has_key=False)
def report_dates(call: Call, body: Reports) -> Reported:
    """Report when people left, and when they were last seen

    A site's system speaks only for its own site.
    """
    return Reported(unknown=leavers.report(actor=call.user, reports=body.people))


@routes.get("retention/due/", Scope.HANDLE_REQUESTS, gives=Leavers)
def list_leavers(call: Call) -> Leavers:
    """List those who have fallen due, the longest overdue first"""
    due, schedule = retention.due(), Organisation.current()
    return Leavers(
        days_after_leaving=schedule.days_after_leaving,
        days_after_last_visit=schedule.days_after_last_visit,
        count=len(due),
        results=list(map(retention.Leaver.of, due[:_MOST])),
    )


@routes.post("retention/erase/", Scope.APPROVE_REQUESTS, gives=Taken, has_key=False)
def erase_leavers(call: Call, body: LeaverErasure) -> Taken:
    """Approve the erasure of some who have fallen due

    Each gets a request of the channel `retention`. It cannot be undone.
    """
    answers = answers_of(retention.ErasingForm(body.as_form_data()))
    return Taken(results=retention.erase(actor=call.user, people=body.people, **answers))
