"""The page that shows a plan, and is the review of its approval."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string

from audits.findings import CLAIMS
from unlearning.face.settings import SETTINGS
from vestige.cases.discovery import discover
from vestige.cases.models import Case, State
from vestige.cases.plan import RECOGNISER, REPLACE, ErasureChoice, Outlook, Plan, PlannedErasure
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice
from vestige.kinds.catalogue import kind_of
from vestige.registry.models import RegisteredModel
from vestige.web.cases import whereabouts
from vestige.web.pages import form_page, signed_in
from vestige.workflow.casework import approval, planner, tasks
from vestige.workflow.casework.approval import POLICY_WORDING, ApprovalForm


@dataclass(frozen=True)
class _Way:
    title: str
    policy: str
    effect: str


_WAYS = {
    "untrain": _Way(
        "Untrain it",
        "forgotten",
        "This takes back what the model learnt from them, and adds nothing. It is quick. Whether "
        "a trace showed beforehand is known only once it is tested.",
    ),
    "retrain": _Way(
        "Train it again without them",
        "retrained",
        "This is exact, and needs no further photos of them. It takes as long as training did, "
        "and uses only the photos that are stored here.",
    ),
    "relocate": _Way(
        "Block their old template, and untrain it",
        "strict",
        "Their old template stops working. To do that the model must know their face, so "
        "whoever examines its file can learn who was erased.",
    ),
    "fuse": _Way(
        "Block their old template with FUSE",
        "unrecognisable",
        "The published method. It too leaves their face in the file, and it leaves the trace "
        "of training.",
    ),
}
_REPLACING = _Way(
    "Delete their data now, and replace the model later",
    "",
    "They are barred from training, and told by when it will be replaced. The certificate waits "
    "until a version without them is admitted and rolled out, and says that this is declared.",
)


def approve(request: HttpRequest, case_id: UUID) -> HttpResponse:
    step = approval.approve
    actor, case = signed_in(request, step.duty), get_object_or_404(Case, id=case_id)
    if case.state != State.RECEIVED:
        messages.error(request, "This request has already been approved or closed.")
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
        rekeyed=RegisteredModel.objects.filter(
            id__in=plan.model_ids if plan else (), renews_key=True
        ),
        **whereabouts(case),
    )


def _recognisers(plan: Plan | None) -> list[tuple[PlannedErasure, str]]:
    """Each with the ending of its fields' names. A lone one's fields keep their plain names."""
    found = [each for each in plan.erasures if each.kind == RECOGNISER] if plan else []
    return [(each, f"_of_{each.model_id}" if found[1:] else "") for each in found]


def _chosen(answers: dict[str, Any], erasure: PlannedErasure, ending: str) -> dict[str, Any]:
    """Take one model's answers out. The further options outrank the plain choice."""
    way, method, policy = (answers.pop(f"{name}{ending}") for name in ("way", "method", "policy"))
    if way and not method:
        method, policy = way, policy or _WAYS.get(way, _REPLACING).policy
    given = {"method": method, "policy": policy}
    return {"model_id": erasure.model_id, **{name: v for name, v in given.items() if v}}


def _form(request: HttpRequest, case: Case, plan: Plan | None) -> ApprovalForm:
    """Without a plan, the models can only be replaced, or kept under an exception."""
    form = ApprovalForm.of(request, case=case)
    plain: dict[str, forms.Field] = {}
    further: dict[str, forms.Field] = {}
    for each, ending in _recognisers(plan):
        assert plan is not None
        of = f" for {each.name}" if ending else ""
        plain[f"way{ending}"] = Choice(
            label=f"How should {each.name} forget them?",
            choices=dict(_offers(case, plan, each)),
            initial=each.method,
            required=False,
        )
        further[f"method{ending}"] = forms.ChoiceField(
            label=f"Another erasure method{of}",
            choices={"": "As chosen above", **{name: name for name in SETTINGS}},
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
    for method, way in _WAYS.items():
        choice = ErasureChoice(model_id=model.id, method=method, policy=way.policy)
        with suppress(InputError):
            outlooks = planner.forecast_of(case, plan, kind_of(model).plan(case, model, choice))
            hindered = defaultdict[Outlook, list[str]](list)
            for each in (each for each in outlooks if each.prospect != "possible"):
                hindered[each.model_copy(update={"finding": ""})].append(CLAIMS[each.finding])
            yield (
                method,
                render_to_string(
                    "parts/way.html", {"way": way, "hindered": list(hindered.items())}
                ),
            )
    yield REPLACE, render_to_string("parts/way.html", {"way": _REPLACING})
