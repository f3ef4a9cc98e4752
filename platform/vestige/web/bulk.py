"""One action on many requests. Each goes through the same service, and checks, as a single one."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from vestige.accounts.models import Duty
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Page
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import listing
from vestige.workflow.casework.steps import STEPS
from vestige.workflow.step import Bulk, Step

MOST = 50


ACTIONS = {step.bulk.name: (step, step.bulk) for step in STEPS if step.bulk}


@require_POST
def act_on_many(request: HttpRequest) -> HttpResponse:
    """The first page lists what would happen to each, and is the review."""
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    try:
        ids = list(dict.fromkeys(map(UUID, request.POST.getlist("case"))))
    except ValueError:
        ids = []
    if (name := request.POST.get("action", "")) not in ACTIONS or not 0 < len(ids) <= MOST:
        messages.error(request, f"Tick between 1 and {MOST} requests, and choose what to do.")
        return redirect("case-list")
    step, action = ACTIONS[name]
    rows = [(row, *_foreseen(step, action, row.case)) for row in listing.rows(ids, actor)]

    def act(**answers: Any) -> None:
        done = 0
        for row, _, _ in rows:
            try:
                step(actor=actor, case_id=row.case.id, **answers, **action.answers)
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
    form = step.form(request.POST if "confirmed" in request.POST else None, case=None)
    form.fields = {name: form.fields[name] for name in action.asks}
    return form_page(request, page, form, act, rows=rows, can_go=any(row[1] for row in rows))


def _foreseen(step: Step, action: Bulk, case: Case) -> tuple[bool, str]:
    try:
        step.check(case)
        return True, action.effect(case)
    except (InputError, ConflictError) as error:
        return False, str(error)
