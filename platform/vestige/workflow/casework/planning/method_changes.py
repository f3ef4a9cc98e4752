"""Change how somebody is erased from a model, at any point before the release."""

from collections.abc import Mapping
from datetime import date

from django import forms
from django.utils import timezone

from audits.findings import Result
from vestige.accounts.models import Scope, User
from vestige.cases.models import Case, State
from vestige.cases.plan import REPLACE, ErasureChoice
from vestige.core.errors import InputError
from vestige.core.forms import Choice, Day, Line
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.kinds.catalogue import kind_of
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel
from vestige.workflow import batches
from vestige.workflow.casework.planning import approval, replacements
from vestige.workflow.casework.planning.planner import draft_plan
from vestige.workflow.moves import changing
from vestige.workflow.step import NOT_HELD, StepForm, step


def _is_unreleased(case: Case) -> bool:
    sealed = Person.objects.filter(state=Person.State.SEALED)
    return case.person_id is not None and sealed.filter(id=case.person_id).exists()


class ChangeOfWayForm(StepForm):
    model = forms.ModelChoiceField(RegisteredModel.objects.none(), empty_label=None, required=False)
    method = Line(help_text=f"An erasure method, or {REPLACE}.")
    replace_by = Day(
        label="If the model is to be replaced, by which day?",
        help_text="They are told this day.",
        required=False,
    )

    def fit(self, case: Case) -> None:
        models = RegisteredModel.objects.filter(id__in=case.plan.model_ids).order_by("name")
        self.offer("model", models)
        self.initial["model"] = case.model_id
        kinds = {model: kind_of(model) for model in models}
        names = [method.name for kind in kinds.values() for method in kind.methods]
        offered = {n: title for m, kind in kinds.items() for n, title in kind.offered(m).items()}
        if case.plan.recognisers:
            offered[REPLACE] = "Delete their data now, and replace the model later"
        field = Choice(label="The new way", choices={n: n for n in (*names, *offered)})
        field.widget.choices = list(offered.items())
        self.fields["method"] = field


@step(
    "way",
    operation="change_way",
    title="Change how they are erased",
    button="Change the way",
    warning="Any erased model that waits for its release is dropped, and the erasure starts again.",
    done="The erasure goes on in the new way.",
    form=ChangeOfWayForm,
    needs=[
        (
            lambda case: _is_unreleased(case) and case.plan.erasures,
            "No model waits to be changed for this request.",
        ),
        (lambda case: case.state != State.LOOKALIKE, "Decide on the look-alike first."),
        NOT_HELD,
    ],
    scope=Scope.APPROVE_REQUESTS,
)
def change(
    case: Case,
    actor: User,
    method: str,
    model: RegisteredModel | None = None,
    replace_by: date | None = None,
) -> None:
    """`model` is the one whose turn it is, unless another is named."""
    model = model or case.model
    assert model is not None
    policy = None
    if method != REPLACE:
        policy = kind_of(model).policy_after(case.plan.of(model.id).policy, method)
    elif model.is_generator:
        raise InputError("Only a face recogniser can be left to be replaced.")
    else:
        case.replace_by = replacements.checked_day(replace_by)
    plan_again(case, ErasureChoice(model_id=model.id, method=method, policy=policy))
    case.log(Action.METHOD_CHANGED, actor, model=model.name, method=method)


def answer_with(
    waiting: Case, model: RegisteredModel, weights: str, trace: Result | None, actor: User | None
) -> None:
    """In the transaction that admits those weights, and before they go live."""
    list(waiting.jobs.select_for_update().filter(state__in=Job.ACTIVE))
    with changing(waiting.id) as case:
        change.check(case)
        case.replace_by = case.replace_by or timezone.localdate()
        traces = {weights: trace} if trace else {}
        plan_again(case, ErasureChoice(model_id=model.id, method=REPLACE), traces=traces)
        case.log(Action.REPLACEMENT_ADMITTED, actor, model=model.name)
        if trace:
            case.log(Action.ADMISSION_AUDITED, sha256=weights, result=trace)


def plan_again(
    case: Case, *changes: ErasureChoice, traces: Mapping[str, Result] | None = None
) -> None:
    """A job that is running loses its lease, and so writes nothing more."""
    jobs = case.jobs.filter(state__in=Job.ACTIVE)
    jobs.update(state=Job.State.FAILED, error="The plan was changed.", lease_token=None)
    for report in case.reports.all():
        batches.drop(report.candidate)
    old = case.plan
    chosen = [ErasureChoice(**each.model_dump(exclude={"name", "kind"})) for each in old.erasures]
    chosen += [ErasureChoice(model_id=each.model_id, method=REPLACE) for each in old.replacements]
    new = draft_plan(case, erasures=[*chosen, *changes], model_exemption=old.model_exemption)
    # A model that has been replaced meanwhile still held them once, and its certificate says so.
    replaced = [each for each in old.replacements if each not in new.replacements]
    names = {each.name for each in replaced if each.model_id not in new.model_ids}
    carried = {
        "replacements": [*new.replacements, *(each for each in replaced if each.name in names)],
        "declarations": [*new.declarations, *(d for d in old.declarations if d.model in names)],
        "traces": {**old.traces, **(traces or {})},
    }
    approval.freeze(case, new.model_copy(update=carried))
