"""The page that shows a plan, and is the review of its approval."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string

from audits.findings import TITLES
from unlearning.methods import FACE_METHODS
from vestige.cases.discovery import discover
from vestige.cases.models import Case, State
from vestige.cases.plan import REPLACE, ErasureChoice, Outlook, Plan, PlannedErasure
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice
from vestige.kinds.catalogue import kind_of
from vestige.kinds.recogniser_forecast import advice
from vestige.registry.models import RegisteredModel
from vestige.training_sets import sets
from vestige.web.cases import whereabouts
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework.matching import wrong_person
from vestige.workflow.casework.planning import approval, planner
from vestige.workflow.casework.planning.approval import POLICY_WORDING, ApprovalForm
from vestige.workflow.casework.systems import tasks

_REPLACING = {
    "title": "Delete their data now, and replace the model later",
    "effect": "They are barred from training, and told by when it will be replaced. The "
    "certificate waits until a version without them is admitted and rolled out, and says that "
    "this is declared.",
}


def approve(request: HttpRequest, case_id: UUID) -> HttpResponse:
    step = approval.approve
    actor, case = signed_in(request, step.duty), get_object_or_404(Case, id=case_id)
    if case.state != State.RECEIVED:
        messages.error(request, "This request has already been approved or closed.")
        return redirect(case)
    if case.verified_at and wrong_person.photo_doubt(case):
        return redirect("case-same-face", case.id)
    if sets.unready() and request.method != "POST":
        messages.error(request, "No request is approved until each training set is indexed.")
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
        chosen = [_chosen(answers, each, ending) for each, ending in _recognisers(plan)]
        if plan is None and answers["replace_by"] and not answers["model_exemption"]:
            answers["method"] = REPLACE
        step(actor=actor, case_id=case.id, erasures=chosen, **answers)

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
        costs=planner.costs_of(plan) if plan else {},
        rekeyed=RegisteredModel.objects.filter(
            id__in=plan.model_ids if plan else (), renews_key=True
        ),
        **whereabouts(case),
    )


def _recognisers(plan: Plan | None) -> list[tuple[PlannedErasure, str]]:
    """Each with the ending of its fields' names. A lone one's fields keep their plain names."""
    found = plan.recognisers if plan else []
    return [(each, f"_of_{each.model_id}" if found[1:] else "") for each in found]


def _chosen(answers: dict[str, Any], erasure: PlannedErasure, ending: str) -> dict[str, Any]:
    """Take one model's answers out. The further options outrank the plain choice."""
    way, method, policy = (answers.pop(f"{name}{ending}") for name in ("way", "method", "policy"))
    given = {"method": method or way, "policy": policy}
    return {"model_id": erasure.model_id, **{name: v for name, v in given.items() if v}}


def _form(request: HttpRequest, case: Case, plan: Plan | None) -> ApprovalForm:
    """Without a plan, the models can only be replaced, or kept under an exception."""
    form = ApprovalForm.of(request, case=case)
    plain: dict[str, forms.Field] = {}
    further: dict[str, forms.Field] = {}
    for each, ending in _recognisers(plan):
        assert plan is not None
        of = f" for {each.name}" if ending else ""
        offers = dict(_offers(case, plan, each))
        # A template is blocked only for an officer who goes looking for that.
        blocking = [m.name for m in FACE_METHODS if m.blocks and m.name != each.method]
        apart = {name: offers.pop(name) for name in blocking if name in offers}
        plain[f"way{ending}"] = Choice(
            label=f"How should {each.name} forget them?",
            choices=offers,
            initial=each.method,
            required=False,
        )
        further[f"method{ending}"] = Choice(
            label=f"Block their old template instead{of}?",
            choices={"": "No, as chosen above", **apart},
            initial="",
            required=False,
        )
        further[f"policy{ending}"] = Choice(
            label=f"What the audit must show{of}",
            help_text=form.fields["policy"].help_text,
            choices={"": "The usual for the method", **POLICY_WORDING},
            initial="",
            required=False,
        )
    if plain or not plan or plan.replacements:
        plain["replace_by"] = day = form.fields["replace_by"]
        day.required = bool(plan and plan.replacements)
        day.label = "If the model is to be replaced, by which day?"
        day.help_text = "They are told this day."
    wanted = ["model_exemption"] * bool(plain)
    wanted += ["kept_in", "kept_exemption"] * bool(case.claimed and tasks.systems_for(case))
    form.folded = (*further, *wanted) if plan else ()
    wanted += ["similar_are_others"] * bool(form.fields["similar_are_others"].help_text)
    form.fields = plain | further | {name: form.fields[name] for name in wanted}
    return form


def _offers(case: Case, plan: Plan, erasure: PlannedErasure) -> Iterator[tuple[str, str]]:
    """Each way that is open for this model, with its forecast."""
    model = RegisteredModel.objects.get(id=erasure.model_id)
    advised = advice(case, plan, model)
    for method in kind_of(model).offered(model):
        way, choice = FACE_METHODS[method], ErasureChoice(model_id=model.id, method=method)
        with suppress(InputError):
            outlooks = planner.forecast_of(case, plan, kind_of(model).plan(case, model, choice))
            hindered = defaultdict[Outlook, list[str]](list)
            for each in (each for each in outlooks if each.prospect != "possible"):
                hindered[each.model_copy(update={"finding": "", "chance": None})].append(
                    TITLES[each.finding]
                )
            yield (
                method,
                render_to_string(
                    "parts/way.html",
                    {
                        "way": way,
                        "hindered": list(hindered.items()),
                        "chance": next(filter(None, (each.chance for each in outlooks)), None),
                        "is_advised": method == advised,
                        "ends_shards": method != "exact" and model.is_in_shards,
                    },
                ),
            )
    context = {"way": _REPLACING, "is_advised": advised == REPLACE}
    yield REPLACE, render_to_string("parts/way.html", context)
