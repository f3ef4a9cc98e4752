"""The page that shows a plan, and is the review of its approval."""

from collections import defaultdict
from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from unlearning.face.settings import SETTINGS
from vestige.cases.discovery import discover
from vestige.cases.models import Case, State
from vestige.cases.plan import RECOGNISER, Plan
from vestige.core.errors import ConflictError
from vestige.core.forms import Choice
from vestige.web.cases import whereabouts
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import approval, planner, tasks
from vestige.workflow.casework.approval import POLICY_WORDING, ApprovalForm


def approve(request: HttpRequest, case_id: UUID) -> HttpResponse:
    step = approval.approve
    actor, case = signed_in(request, step.duty), get_object_or_404(Case, id=case_id)
    if case.state != State.RECEIVED:
        return redirect(case)
    step.check(case)
    # An approval makes its own search.
    found = discover(case) if case.person_id and request.method != "POST" else None
    if found and found.undecided:
        return redirect("case-lookalikes", case.id)
    plan, obstacle = None, ""
    try:
        plan = planner.draft_plan(case)
    except ConflictError as error:
        obstacle = str(error)
    form = _form(request, case, plan)

    def act(**answers: Any) -> None:
        own = defaultdict[str, dict[str, str]](dict)
        for name in [name for name in answers if "_of_" in name]:
            what, _, model_id = name.partition("_of_")
            own[model_id][what] = answers.pop(name)
        erasures = [{"model_id": model_id, **chosen} for model_id, chosen in own.items()]
        step(actor=actor, case_id=case.id, erasures=erasures, **answers)

    return form_page(
        request,
        replace(step, back=case.get_absolute_url(), template="cases/approve.html"),
        form,
        act,
        case=case,
        details=case.file.details(),
        search=found and found.search,
        obstacle=obstacle,
        plan=plan,
        **whereabouts(case),
    )


def _form(request: HttpRequest, case: Case, plan: Plan | None) -> ApprovalForm:
    """Without a plan, an exception for the models is the only way on."""
    form = ApprovalForm.of(request, case=case)
    recognisers = [each for each in plan.erasures if each.kind == RECOGNISER] if plan else []
    fields: dict[str, forms.Field] = {}
    for each in recognisers:
        # A lone one's fields keep their plain names.
        ending, of = (f"_of_{each.model_id}", f" for {each.name}") if recognisers[1:] else ("", "")
        fields[f"policy{ending}"] = Choice(
            label=f"What the audit must show{of}",
            help_text=form.fields["policy"].help_text,
            choices=POLICY_WORDING,
            initial=each.policy,
        )
        fields[f"method{ending}"] = forms.ChoiceField(
            label=f"Erasure method{of}",
            choices={name: name for name in SETTINGS},
            initial=each.method,
            required=False,
        )
    wanted = ["model_exemption"] * bool(recognisers or not plan)
    wanted += ["kept_in", "kept_exemption"] * bool(case.claimed and tasks.standing_systems())
    form.folded = (*fields, *wanted) if plan else ()
    wanted += ["similar_are_others"] * bool(form.fields["similar_are_others"].help_text)
    form.fields = fields | {name: form.fields[name] for name in wanted}
    return form
