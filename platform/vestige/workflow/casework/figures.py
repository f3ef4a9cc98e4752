"""Figures for the yearly report. They count the requests received in that year."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import mean, median

from django.utils import timezone

from vestige.cases.deadlines import REGIMES
from vestige.cases.law import REFUSALS, Ground
from vestige.cases.models import Case, Channel, State

Figures = dict[str, dict[str, float]]


def of_year(year: int) -> Figures:
    """A second record that the search found is not a request that anybody made."""
    cases = Case.objects.filter(received__year=year).exclude(channel=Channel.SEARCH)
    rows = list(
        cases.values_list(
            *("received", "due", "closed_at", "is_extended", "by_agent", "state", "regime"),
            *("channel", "ground", "refusal", "certificate__opinion", "certificate__revoked_at"),
            named=True,
        )
    )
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
        "Grounds of refusal": _counted((row.refusal for row in rows), REFUSALS),
        "Reasons given": _counted((row.ground for row in rows), dict(Ground.choices)),
        "Law": _counted((row.regime for row in rows), REGIMES),
        "How they came in": _counted((row.channel for row in rows), dict(Channel.choices)),
    }


def _counted(values: Iterable[str], labels: Mapping[str, object]) -> dict[str, float]:
    counts = Counter(values)
    return {str(label): counts[value] for value, label in labels.items() if counts[value]}
