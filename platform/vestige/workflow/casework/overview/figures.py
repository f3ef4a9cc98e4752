"""Figures for the yearly report. They count the requests received in that year."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from statistics import mean, median
from typing import Any

from django.db.models import Q
from django.utils import timezone

from unlearning.methods import Grade
from vestige.cases.deadlines import REGIMES
from vestige.cases.law import REFUSALS, Ground
from vestige.cases.models import Case, Cases, Channel, State
from vestige.cases.plan import DATA_ONLY
from vestige.certificates.models import Certificate

Figures = dict[str, dict[str, float]]
_STORES_ONLY = "stores"
_GRADES = {
    Grade.EXACT.value: "Exact: rebuilt or retrained without the person",
    Grade.ADJUSTED.value: "Adjusted, and not rebuilt",
    Grade.DECLARED.value: "Declared: replaced, on the organisation's word",
    _STORES_ONLY: "Stores only: no model was on record as holding them",
}


def of_year(year: int) -> Figures:
    """A second record that the search found, and a leaver's, is no request that anybody made."""
    every = Case.objects.filter(received__year=year).exclude(channel=Channel.SEARCH)
    cases, leavers = (
        every.exclude(channel=Channel.RETENTION),
        every.filter(channel=Channel.RETENTION),
    )
    rows = list(
        cases.values_list(
            *("received", "due", "closed_at", "is_extended", "by_agent", "state", "regime"),
            *("channel", "ground", "refusal", "certificate__opinion", "certificate__revoked_at"),
            "id",
            named=True,
        )
    )
    merged = cases.exclude(duplicate_of=None).select_related("duplicate_of").in_bulk()
    rows = [_as_answered(row, merged[row.id]) if row.id in merged else row for row in rows]
    closed = [(row, timezone.localdate(row.closed_at)) for row in rows if row.closed_at]
    days = [(day - row.received).days for row, day in closed]
    today = timezone.localdate()
    return {
        "Requests": {
            "Received": len(rows),
            "Made by an agent": sum(row.by_agent for row in rows),
            "Extended": sum(row.is_extended for row in rows),
            "Closed by the deadline": sum(day <= row.due for row, day in closed),
            "Closed late": sum(day > row.due for row, day in closed),
            "Still open": len(rows) - len(closed),
            "Still open and overdue": sum(not row.closed_at and row.due < today for row in rows),
        },
        "Days from receipt to closing": {
            "Median": median(days),
            "Mean": round(mean(days), 1),
            "Longest": max(days),
        }
        if days
        else {},
        "Outcomes": _counted((row.state for row, _ in closed), dict(State.choices)),
        "Certificates": _counted(
            (
                "revoked" if row.certificate__revoked_at else row.certificate__opinion
                for row in rows
            ),
            {
                "unqualified": "Every required test passed",
                "qualified": "The auditor made an exception",
                "revoked": "Revoked",
            },
        ),
        "What the certificates say of the models": _counted(_grades(cases), _GRADES),
        "Grounds of refusal": _counted((row.refusal for row in rows), REFUSALS),
        "Reasons given": _counted((row.ground for row in rows), dict(Ground.choices)),
        "Law": _counted((row.regime for row in rows), REGIMES),
        "How they came in": _counted((row.channel for row in rows), dict(Channel.choices)),
        "Retention: files opened": _counted(
            leavers.values_list("state", flat=True), dict(State.choices)
        ),
        "Retention: what the certificates say of the models": _counted(_grades(leavers), _GRADES),
    }


def _as_answered(row: Any, merged: Case) -> Any:
    """A merge is no answer. The request that took it over gives that."""
    main = merged.dealt_with_under
    answered = main.closed_at and max(main.closed_at, row.closed_at)
    return row._replace(closed_at=answered, due=max(main.due, row.due))


def _grades(cases: Cases) -> Iterator[str]:
    """As issued. Most are of the stores alone, so those are not read whole."""
    issued = Certificate.objects.filter(case__in=cases, revoked_at=None)
    plain = Q(statement__grade="exact", statement__policy=DATA_ONLY)
    plain &= Q(statement__erased_generators=[])
    yield from [_STORES_ONLY] * issued.filter(plain).count()
    for certificate in issued.exclude(pk__in=issued.filter(plain).values("pk")).iterator():
        statement = certificate.content
        yield statement.grade if statement.grades else _STORES_ONLY


def _counted(values: Iterable[str], labels: Mapping[str, object]) -> dict[str, float]:
    counts = Counter(values)
    return {str(label): counts[value] for value, label in labels.items() if counts[value]}
