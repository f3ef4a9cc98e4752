"""When people left and were last seen, and so when the retention schedule has their data go."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from vestige.gallery.models import Attendance, Person
from vestige.gallery.sites import ANYWHERE
from vestige.organisation.models import Organisation

_STORED = (Person.State.ENROLLED, Person.State.RESTRICTED)
_AT_ONCE = 500


class Due(NamedTuple):
    on: date
    rule: str
    person: Person


def note(person: Person, site: str, dates: Mapping[str, date | None]) -> None:
    """A leaving date replaces the last one. A visit counts only if it is the latest."""
    row, _ = Attendance.objects.get_or_create(person=person, site=site)
    row.left_on = dates.get("left_on", row.left_on)
    row.last_visit = max(filter(None, (row.last_visit, dates.get("last_visit"))), default=None)
    row.save()


def due(only: UUID | None = None) -> Iterator[Due]:
    schedule, today = Organisation.current(), timezone.localdate()
    periods = {"left_on": schedule.days_after_leaving, "last_visit": schedule.days_after_last_visit}
    old = Q(pk__in=[])
    for field, days in periods.items():
        old |= Q() if days is None else Q(**{f"{field}__lte": today - timedelta(days)})
    reported = Attendance.objects.filter(old & Q(person=only) if only else old).values("person")
    people = Person.objects.filter(id__in=reported, state__in=_STORED)
    found = (
        min(_ends(person, periods), key=attrgetter("on"), default=None)
        for person in people.prefetch_related("attendance", "sites").iterator(_AT_ONCE)
    )
    return (each for each in found if each and each.on <= today)


def _ends(person: Person, periods: Mapping[str, int | None]) -> Iterator[Due]:
    rows = list(person.attendance.all())
    seen = max(filter(None, (row.last_visit for row in rows)), default=date.min)
    left, visited = (_latest(person, rows, attrgetter(field)) for field in periods)
    leaving, visiting = periods.values()
    # Somebody who was seen after they left has come back.
    if leaving is not None and left and left >= seen:
        yield Due(left + timedelta(leaving), f"{leaving} days after leaving", person)
    if visiting is not None and visited:
        yield Due(visited + timedelta(visiting), f"{visiting} days after their last visit", person)


def _latest(
    person: Person, rows: Sequence[Attendance], day_of: Callable[[Attendance], date | None]
) -> date | None:
    """None unless each of their sites has reported, or a system that speaks for all of them."""
    days = {row.site: day for row in rows if (day := day_of(row))}
    sites = {member.site for member in person.sites.all()} or {ANYWHERE}
    return max(days.values()) if ANYWHERE in days or sites <= days.keys() else None
