"""Events are ledger entries, so each is committed with its change, in order and without gaps."""

import json
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field

from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Task
from vestige.gallery.models import Person
from vestige.gallery.sites import seen_by, site_of
from vestige.jobs.models import Job
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry

TEST = "webhook.test"
_TYPES = dict.fromkeys([*sorted(filter(None, (action.event for action in Action))), TEST])
EventType = StrEnum("EventType", {name: name for name in _TYPES})  # type: ignore[misc]


class EventData(BaseModel):
    """What it is about. It names nobody: read the rest from the API."""

    request_id: UUID | None = None
    task_id: UUID | None = None
    job_id: UUID | None = None
    person_id: UUID | None = None
    model_sha256: str | None = None


class Event(BaseModel):
    id: str = Field(description="The same on every delivery, and in `webhook-id`.")
    type: EventType
    timestamp: datetime
    sequence: int = Field(description="It grows with each event, and gives their true order.")
    data: EventData


def after(sequence: int, user: User, *, most: int) -> tuple[list[Event], int]:
    """What the user may hear of the next entries, and the number of the last that was read."""
    entries = list(Entry.objects.filter(sequence__gt=sequence)[:most])
    events = [event for entry in entries if _is_for(user, entry) and (event := _event(entry))]
    return _seen_by(user, events), entries[-1].sequence if entries else sequence


def _is_for(user: User, entry: Entry) -> bool:
    is_of_a_system = user.is_system and entry.action == Action.RESTRICTION_DUE
    return not is_of_a_system or json.loads(entry.details)["system"] == user.name


def _event(entry: Entry) -> Event | None:
    details, name = json.loads(entry.details), Action(entry.action).event
    if not name or (name == "request.pending" and details["result"] == "pass"):
        return None
    is_of_model = name.startswith("model.")
    data = EventData(
        request_id=None if is_of_model or name == "restriction.due" else entry.case_id,
        model_sha256=details["sha256"] if is_of_model else None,
        **{f"{kind}_id": details.get(kind) for kind in ("task", "job", "person")},
    )
    return Event(
        id=f"evt_{entry.sha256[:32]}",
        type=EventType(name),
        timestamp=entry.at,
        sequence=entry.sequence,
        data=data,
    )


def _seen_by(user: User, events: Sequence[Event]) -> list[Event]:
    seen = [e for e in events if not e.data.person_id or user.may(Duty.LOOK_UP)]
    if user.is_system:
        if site_of(user):
            people = Person.objects.filter(id__in=filter(None, (e.data.person_id for e in seen)))
            theirs = {None, *seen_by(user, people).values_list("id", flat=True)}
            seen = [event for event in seen if event.data.person_id in theirs]
        visible: dict[str, Any] = {"request_id": Case, "task_id": Task, "job_id": Job}
        for field, model in visible.items():
            named = {getattr(event.data, field) for event in seen} - {None}
            own = model.objects.seen_by(user).filter(id__in=named).values_list("id", flat=True)
            allowed = {None, *own}
            seen = [event for event in seen if getattr(event.data, field) in allowed]
    return seen
