"""One action on many requests. Each goes through the same service, and checks, as a single one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.cases.law import Objection
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.core.forms import Form, Text
from vestige.core.page import Page
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import approval, clocks, closing, listing, planner
from vestige.workflow.casework.forms import AssignmentForm

MOST = 50


class ReasonForm(Form):
    reason = Text(help_text="Each of these people will read this.")


@dataclass(frozen=True)
class Action:
    """`effect` says what would happen to one request."""

    title: str
    warning: str
    form: type[Form]
    act: Callable[..., object]
    effect: Callable[[Case], str]


def _approval(case: Case) -> str:
    approval.check_approvable(case)
    plan = planner.draft_plan(case)
    models = ["the face model"] * bool(plan.model_id) + [g.name for g in plan.generators]
    model = f", and they are erased from {' and '.join(models)}" * bool(models)
    return f"Their templates and {plan.photo_count} photos are destroyed{model}."


def _extension(case: Case) -> str:
    if not clocks.can_extend(case):
        raise ConflictError("It is closed, overdue or extended already.")
    return f"Due on {clocks.extended_due(case)}, once its notice has gone out."


def _refusal(case: Case) -> str:
    if case.verified_at or case.state != State.RECEIVED:
        raise ConflictError("It is closed, or their identity is confirmed.")
    return "Refused, and they are told."


ACTIONS = {
    "assign": Action("Assign", "", AssignmentForm, approval.assign, lambda case: "Assigned."),
    "approve": Action(
        "Approve and erase",
        "This cannot be undone. A request with an undecided look-alike is left out too.",
        Form,
        approval.approve,
        _approval,
    ),
    "extend": Action(
        "Extend the deadline", "Each can be extended once.", ReasonForm, clocks.extend, _extension
    ),
    "unproved": Action(
        "Refuse: identity not confirmed",
        "This closes them for good.",
        ReasonForm,
        partial(closing.refuse, ground=Objection.UNPROVED.value),
        _refusal,
    ),
}


@require_POST
def act_on_many(request: HttpRequest) -> HttpResponse:
    """The first page lists what would happen to each, and is the review."""
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    try:
        ids = list(dict.fromkeys(map(UUID, request.POST.getlist("case"))))
    except ValueError:
        ids = []
    if not (action := ACTIONS.get(request.POST.get("action", ""))) or not 0 < len(ids) <= MOST:
        messages.error(request, f"Tick between 1 and {MOST} requests, and choose what to do.")
        return redirect("case-list")
    rows = [(row, *_foreseen(action, row.case)) for row in listing.rows(ids, actor)]

    def act(**answers: Any) -> None:
        done = 0
        for row, _, _ in rows:
            try:
                action.act(actor=actor, case_id=row.case.id, **answers)
                done += 1
            except (InputError, ConflictError) as error:
                messages.error(request, f"{row.case} was left out. {error}")
        messages.info(request, f"Done for {done} of {len(rows)}.")

    page = Page(
        action.title,
        action.title,
        action.warning,
        back=reverse("case-list"),
        template="cases/bulk.html",
    )
    form = action.form(request.POST if "confirmed" in request.POST else None)
    return form_page(request, page, form, act, rows=rows, can_go=any(row[1] for row in rows))


def _foreseen(action: Action, case: Case) -> tuple[bool, str]:
    try:
        return True, action.effect(case)
    except (InputError, ConflictError) as error:
        return False, str(error)
