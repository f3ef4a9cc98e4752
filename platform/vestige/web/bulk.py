"""One action on many requests. Each goes through the same service, and checks, as a single one."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from vestige.accounts.models import Duty
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Page
from vestige.web.cases import letter_of
from vestige.web.pages import done, signed_in
from vestige.workflow.casework.overview import listing
from vestige.workflow.casework.steps import STEPS
from vestige.workflow.step import Bulk, Step

MOST = 50


ACTIONS = {step.bulk.name: (step, step.bulk) for step in STEPS if step.bulk}


@require_POST
def act_on_many(request: HttpRequest) -> HttpResponse:
    """It lists what would happen to each, and then shows any notice. The query is the list's."""
    actor = signed_in(request, Duty.HANDLE_REQUESTS)
    back = reverse("case-list", query=request.GET)
    try:
        ids = list(dict.fromkeys(map(UUID, request.POST.getlist("case"))))
    except ValueError:
        ids = []
    if (name := request.POST.get("action", "")) not in ACTIONS or not 0 < len(ids) <= MOST:
        messages.error(request, f"Tick between 1 and {MOST} requests, and choose what to do.")
        return redirect(back)
    step, action = ACTIONS[name]

    def act(**answers: Any) -> HttpResponse:
        count, cases = 0, Case.objects.in_bulk(ids)
        for case in filter(None, map(cases.get, ids)):
            try:
                step(actor=actor, case_id=case.id, **answers, **action.answers)
                count += 1
            except (InputError, ConflictError) as error:
                messages.error(request, f"{case} was left out. {error}")
        done(request, f"Done for {count} of {len(cases)}.")
        return redirect(back)

    is_answered = bool({"answered", "confirmed"} & request.POST.keys())
    form = step.form(request.POST if is_answered else None, case=None)
    form.fields = {name: form.fields[name] for name in action.asks}
    if "confirmed" in request.POST and "change" not in request.POST and form.is_valid():
        return act(**form.cleaned_data)
    rows = [(row, *_foreseen(step, action, row.case)) for row in listing.rows(ids, actor)]
    first, letter = next((row.case for row, goes, _ in rows if goes), None), None
    if first and step.notice and form.is_valid() and "change" not in request.POST:
        letter = letter_of(first, step.notice, **form.cleaned_data, **action.answers)
    context = {
        "page": Page(action.title, action.title, action.warning, back=back),
        "form": form,
        "rows": rows,
        "first": first,
        "letter": letter,
        "needs_letter": step.notice and not letter,
    }
    return render(request, "cases/bulk.html", context, status=400 if form.errors else 200)


def _foreseen(step: Step, action: Bulk, case: Case) -> tuple[bool, str]:
    try:
        step.check(case)
        if step.prepare:
            step.prepare(case)
        return True, action.effect(case)
    except (InputError, ConflictError) as error:
        return False, str(error)
