"""Find requests. Names are encrypted, so a search matches by keyed hash."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from uuid import UUID

from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.cases import name_search, states
from vestige.cases.case_file import Details
from vestige.cases.deadlines import REGIMES, Regime
from vestige.cases.models import HELD_OR_RESTRICTED, REFERENCE_DIGITS, Case, Cases, State, Task
from vestige.certificates.doubts import Standing, standings_of
from vestige.core.batches import batches
from vestige.core.errors import InputError
from vestige.core.forms import Day, Form, Line
from vestige.gallery.identifiers import pseudonym_of, search_key
from vestige.notices.models import Kind, Notice
from vestige.registry.models import Deployment
from vestige.reviews.models import AuditExport, AuditReport
from vestige.reviews.services import cases_run_by
from vestige.workflow.casework.handling.clocks import DUE_SOON_DAYS

_READERS = 16
VIEWS = {
    "open": "Open",
    "mine": "Waiting for me",
    "overdue": "Overdue",
    "soon": "Due soon",
    "acknowledge": "To acknowledge",
    "held": "Held or restricted",
    "replacing": "Waiting for a new model",
    "closed": "Closed",
    "all": "All",
}


def _on_the_clock() -> Cases:
    return Case.objects.open().exclude(state=State.JOINED)


def overdue() -> Cases:
    return _on_the_clock().filter(due__lt=timezone.localdate())


def due_soon() -> Cases:
    today = timezone.localdate()
    return _on_the_clock().filter(due__range=(today, today + timedelta(days=DUE_SOON_DAYS)))


def awaiting_replacement() -> Cases:
    return Case.objects.open().filter(state=State.PENDING, replace_by__isnull=False)


def replacement_due() -> Cases:
    soon = timezone.localdate() + timedelta(days=DUE_SOON_DAYS)
    return awaiting_replacement().filter(replace_by__lte=soon)


def waiting_for(user: User) -> Cases:
    waits = Q(pk__in=[])
    if user.may(Duty.REVIEW):
        # To decide on an audit that they repeat would bar them from countersigning.
        repeated = AuditExport.objects.taken_up().filter(auditor=user).values("report__case")
        is_theirs = ~Q(id__in=cases_run_by(user)) & ~Q(id__in=repeated)
        waits |= Q(state__in=states.waiting_for(Duty.REVIEW)) & is_theirs
    if user.may(Duty.CARRY_OUT):
        has_task = Q(id__in=Task.objects.filter(done_at=None).values("case"))
        waits |= Q(has_failed=True) | has_task & ~Q(state=State.RECEIVED)
        waits |= Q(state__in=states.waiting_for(Duty.CARRY_OUT))
        behind = Deployment.behind().values("version__model")
        erased_from = AuditReport.objects.filter(candidate__model__in=behind).values("case")
        waits |= Q(state=State.PENDING, id__in=erased_from)
    waits &= Q(hold="")
    if user.may(Duty.HANDLE_REQUESTS):
        waits |= Q(state__in=states.waiting_for(Duty.HANDLE_REQUESTS), hold="")
        waits |= Q(id__in=replacement_due())
        waits |= Q(hold_until__lte=timezone.localdate())
        waits &= Q(assignee=None) | Q(assignee=user)
    return Case.objects.open().filter(waits)


def unacknowledged() -> Cases:
    sent = Notice.objects.filter(case=OuterRef("id"), kind=Kind.ACKNOWLEDGEMENT).exclude(
        sent_at=None
    )
    return _on_the_clock().filter(~Exists(sent), regime=Regime.CCPA)


def notices_by_hand() -> QuerySet[Notice]:
    return Notice.objects.waiting().filter(next_try_at=None)


class Filters(Form):
    q = Line(label="Search", max_length=254, required=False, widget=forms.SearchInput)
    show = forms.ChoiceField(choices=VIEWS, required=False)
    state = forms.ChoiceField(
        label="Status", choices={"": "Any"} | dict(State.choices), required=False
    )
    regime = forms.ChoiceField(label="Law", choices={"": "Any"} | REGIMES, required=False)
    since = Day(label="Received from", required=False)
    until = Day(label="Received up to", required=False)
    like = forms.ModelChoiceField(Case.objects.all(), widget=forms.HiddenInput, required=False)

    @property
    def view(self) -> str:
        """A search, or a status, looks through everything unless a view is chosen."""
        given = self.cleaned_data
        is_search = any(map(given.get, ("q", "state", "like")))
        return str(given.get("show") or ("all" if is_search else "open"))

    def cases(self, user: User) -> Cases:
        if not self.is_valid():
            return Case.objects.none().order_by("id")
        given, every = self.cleaned_data, Case.objects.all()
        cases = {
            "open": every.open,
            "mine": lambda: waiting_for(user),
            "overdue": overdue,
            "soon": due_soon,
            "acknowledge": unacknowledged,
            "held": lambda: every.filter(HELD_OR_RESTRICTED),
            "replacing": awaiting_replacement,
            "closed": lambda: every.filter(closed_at__isnull=False),
            "all": every.all,
        }[self.view]()
        lookups = {
            "state": "state",
            "regime": "regime",
            "since": "received__gte",
            "until": "received__lte",
        }
        cases = cases.filter(
            **{lookup: given[name] for name, lookup in lookups.items() if given[name]}
        )
        if given["like"]:
            cases = cases.filter(id__in=given["like"].related())
        if given["q"]:
            cases = matching(cases, given["q"], by_name=user.may(Duty.HANDLE_REQUESTS))
        is_history = self.view in ("closed", "all")
        return cases.order_by("-received", "-id") if is_history else cases.order_by("due", "id")


def matching(cases: Cases, text: str, *, by_name: bool) -> Cases:
    if reference := re.fullmatch(rf"ER[- ]?([0-9A-F]{{1,{REFERENCE_DIGITS}}})", text.upper()):
        by_reference = cases.referred_to_as(reference[1])
        if by_reference.exists():
            return by_reference
    ways = []
    # An identifier may look like a reference's digits, so both are found.
    if re.fullmatch(rf"[0-9A-F]{{{REFERENCE_DIGITS}}}", text.upper()):
        ways.append(Q(id=Case.objects.referred_to_as(text).values_list("id", flat=True).first()))
    with suppress(InputError):
        ways.append(Q(claimed=pseudonym_of(text)))
    if by_name and (key := search_key(text)):
        ways += [Q(name_key=key), Q(email_key=key), name_search.with_every_word(text)]
    # Joined by OR, these would make PostgreSQL read every request.
    found = (Case.objects.filter(way).order_by().values("id") for way in ways)
    return cases.filter(id__in=Case.objects.none().values("id").union(*found))


@dataclass(frozen=True)
class Row:
    case: Case
    details: Details
    # Of its certificate.
    standing: Standing | None


def rows(ids: Iterable[UUID], user: User) -> list[Row]:
    """In a few queries, however many there are. Only an officer sees names and addresses."""
    ids = list(ids)
    heavy = ("stores_finding", "control_scan", "search")
    cases = Case.objects.select_related("assignee", "certificate").defer(*heavy)
    found = cases.in_bulk(ids)
    listed = list(filter(None, map(found.get, ids)))
    # Each has two small files, and a disk that has not cached them serves many at once.
    with ThreadPoolExecutor(_READERS) as readers:
        shares = batches(listed, len(listed) // _READERS + 1)
        read = readers.map(lambda some: [case.file.details() for case in some], shares)
        details = list(chain.from_iterable(read))
    if not user.may(Duty.HANDLE_REQUESTS):
        details = [Details(identifier=theirs.identifier) for theirs in details]
    standings = standings_of([case.certificate for case in listed if hasattr(case, "certificate")])
    return list(map(Row, listed, details, (standings.get(case.id) for case in listed)))
