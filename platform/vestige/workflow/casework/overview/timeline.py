"""A case's stages and history, in plain words."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from math import inf

from django.utils.timezone import localdate

from vestige.cases.deadlines import worded
from vestige.cases.models import Case
from vestige.cases.states import TABLE, State
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.models import Kind

_DAYS = {"due", "was", "on"}


@dataclass(frozen=True)
class Stage:
    name: str
    status: str


@dataclass(frozen=True)
class TimelineEntry:
    at: datetime
    what: str
    who: str
    note: str


def stages(case: Case) -> list[Stage]:
    """None for a case that has left this course."""
    if not (case.row.stage or case.state == State.CERTIFIED):
        return []
    names = ["Confirm identity", *dict.fromkeys(row.stage for row in TABLE.values() if row.stage)]
    now = names.index(case.row.stage) * bool(case.verified_at) if case.is_open else inf
    needless = list[State]()
    if plan := case.frozen_plan and case.plan:
        needless += () if plan.erasures else (State.ERASING, State.IN_REVIEW)
        needless += () if plan.has_record else (State.SEALING,)
    return [
        Stage(name, "current" if place == now else "done" if place < now else "ahead")
        for place, name in enumerate([*names, "Certify"])
        if place == now or name not in (TABLE[state].stage for state in needless)
    ]


def events(
    case: Case, *, with_notes: bool = False, with_names: bool = False
) -> list[TimelineEntry]:
    """`with_names` adds what a correction replaced."""
    listed = []
    for entry in Entry.objects.filter(case_id=case.id).select_related("actor"):
        details = json.loads(entry.details)
        if entry.action.startswith("notice."):
            details["kind"] = Kind(details["kind"]).label.lower()
        days = {name: worded(date.fromisoformat(details[name])) for name in _DAYS & details.keys()}
        what = (Action(entry.action).wording or entry.action).format_map(details | days)
        if entry.action == Action.NOTICE_SENT and details.get("on", "~") < str(localdate(entry.at)):
            what += f", on {days['on']}"
        shown = ["note"] * with_notes + ["replaced"] * with_names
        note = "\n".join(filter(None, (case.file.text(details.get(name)) for name in shown)))
        listed.append(TimelineEntry(entry.at, what, str(entry.actor or ""), note))
    return listed
