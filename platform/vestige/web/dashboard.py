from collections.abc import Iterator

from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from vestige.accounts.models import Duty, User
from vestige.cases.deadlines import GDPR_APPLIES_FROM
from vestige.cases.models import Cases
from vestige.certificates import countersignatures
from vestige.core.downloads import csv_download
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.reviews.models import AuditExport
from vestige.web import bulk, readiness
from vestige.web.pages import page_of, signed_in
from vestige.workflow.casework import retention
from vestige.workflow.casework.arrival import submissions
from vestige.workflow.casework.overview import figures, listing
from vestige.workflow.registry import slips

_SHOWN = 8
_AT_ONCE = 500


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    views = {
        "overdue": listing.overdue(),
        "soon": listing.due_soon(),
        "mine": listing.waiting_for(user),
    }
    rarer = {"acknowledge": listing.unacknowledged(), "replacing": listing.awaiting_replacement()}
    views |= {view: cases for view, cases in rarer.items() if cases.exists()}
    groups = [
        {
            "view": view,
            "title": listing.VIEWS[view],
            "count": cases.count(),
            "rows": listing.rows(
                cases.order_by("due", "id").values_list("id", flat=True)[:_SHOWN], user
            ),
        }
        for view, cases in views.items()
    ]
    by_hand = listing.notices_by_hand().select_related("case")
    context = {
        "groups": groups,
        "by_hand": Paginator(by_hand, _SHOWN).page(1),
        "exports": AuditExport.objects.at_large().filter(auditor=user),
        "to_download": AuditExport.objects.to_download().filter(auditor=user),
        "to_countersign": countersignatures.waiting_for(user),
        "slips": slips.waiting() if user.may(Duty.TRACK_COPIES) else [],
        "has_leavers": user.may(Duty.HANDLE_REQUESTS) and retention.is_anybody_waiting(),
        "unmet": [need for need in readiness.to_take_requests() if not need.is_met],
        "public_form": submissions.is_open() and settings.PUBLIC_URL,
    }
    return render(request, "cases/overview.html", context)


@require_safe
def case_list(request: HttpRequest) -> HttpResponse:
    user, filters = signed_in(request), listing.Filters(request.GET)
    ids = filters.cases(user).values_list("id", flat=True)
    page = page_of(request, ids, bulk.MOST)
    context = {
        "form": filters,
        "views": listing.VIEWS,
        "page": page,
        "rows": listing.rows(page, user),
        "actions": bulk.ACTIONS,
    }
    return render(request, "cases/list.html", context, status=400 if filters.errors else 200)


@require_safe
def case_export(request: HttpRequest) -> HttpResponseBase:
    user, filters = signed_in(request), listing.Filters(request.GET)
    if not filters.is_valid():
        return case_list(request)
    ledger.append(Action.REQUESTS_EXPORTED, actor=user)
    return csv_download(_table(filters.cases(user), user), "requests.csv")


def _table(cases: Cases, user: User) -> Iterator[tuple[object, ...]]:
    yield (
        *("reference", "subject", "name", "email", "regime", "ground", "channel", "received"),
        *("due", "extended", "status", "on_hold", "closed", "refusal", "opinion", "assignee"),
        *("standing", "grade"),
    )
    ids = list(cases.values_list("id", flat=True))
    for start in range(0, len(ids), _AT_ONCE):
        for row in listing.rows(ids[start : start + _AT_ONCE], user):
            case, details = row.case, row.details
            closed = case.closed_at and timezone.localdate(case.closed_at)
            opinion = ""
            if certificate := getattr(case, "certificate", None):
                opinion = "revoked" if certificate.revoked_at else certificate.opinion
            yield (
                *(case.reference, details.identifier, details.name, details.email, case.regime),
                *(case.ground, case.channel, case.received, case.due, case.is_extended, case.state),
                *(case.hold, closed, case.refusal, opinion, str(case.assignee or "")),
                *((row.standing.level, row.standing.outcome.grade) if row.standing else ("", "")),
            )


@require_safe
def yearly_figures(request: HttpRequest) -> HttpResponseBase:
    years = range(timezone.localdate().year, GDPR_APPLIES_FROM.year - 1, -1)
    year = next((year for year in years if str(year) == request.GET.get("year")), years[0])
    tables = figures.of_year(year)
    if "csv" in request.GET:
        rows = [(year, title, *row) for title, table in tables.items() for row in table.items()]
        return csv_download([("year", "table", "figure", "value"), *rows], f"figures-{year}.csv")
    return render(request, "cases/figures.html", {"year": year, "years": years, "tables": tables})
