"""Name a generator in a request, and say what is to be erased from it."""

from typing import Any

from django import forms

from unlearning.concept.contexts import SLOT, Kind
from unlearning.concept.settings import check_takes
from unlearning.methods import CONCEPT_METHODS
from vestige.accounts.models import User
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.models import Case
from vestige.cases.states import UNDER_WAY, State
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Line, Lines, Text
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel, Registry
from vestige.workflow.step import UNAPPROVED, MethodChoice, StepForm, step

POLICY_WORDING = {
    "concept": "It no longer draws them, and still draws the others that are tested",
    "concept_strict": "That, and no attack that is tried gets them back. Choose this if you give "
    "the weights out",
}
_TOO_LATE = "A generator can be named only before the approval."


def nameable(case: Case) -> Registry:
    """Once it is approved, only those that it names, and only until their audit is accepted."""
    generators = RegisteredModel.objects.generators().order_by("name")
    if case.state == State.RECEIVED:
        return generators
    if case.state not in UNDER_WAY:
        return generators.none()
    accepted = case.reports.accepted().values("candidate__model")
    return generators.filter(id__in=case.generator_ids).exclude(id__in=accepted)


def named(case: Case) -> Registry:
    """In the order in which they are erased from."""
    return RegisteredModel.objects.filter(id__in=case.generator_ids).order_by("id")


class NamingForm(StepForm):
    folded: tuple[str, ...] = ("kind", "anchor", "policy", "method")
    generator = forms.ModelChoiceField(
        RegisteredModel.objects.none(), label="Image generator", empty_label=None
    )
    concept = Line(label="The name that it draws them under", max_length=200)
    prompts = Lines(
        label="Descriptions that lead to them without the name",
        help_text="A line each. The erasure gets every second one, and the audit gets all. "
        "Without any, the audit is inconclusive.",
    )
    similar = Lines(
        label="Similar people whom it must still draw",
        help_text="A line each, the most alike first. Without any, the audit is inconclusive.",
    )
    kind = forms.ChoiceField(
        label="What that name stands for",
        choices={kind.value: kind.capitalize() for kind in Kind},
        initial=Kind.PERSON.value,
    )
    anchor = Line(label="What to draw instead", help_text="Usually: a person.", required=False)
    policy = Choice(
        label="What the audit must show",
        choices=POLICY_WORDING,
        initial=CONCEPT_METHODS.default.policy,
    )
    method = MethodChoice(CONCEPT_METHODS, CONCEPT_METHODS.default.name)

    def fit(self, case: Case) -> None:
        self.offer("generator", nameable(case))
        shown = nameable(case).filter(id__in=case.generator_ids).order_by("id").first()
        if (
            not self.is_bound
            and shown
            and (concept_request := ConceptRequest.find(case.id, shown.id))
        ):
            lines = {
                name: "\n".join(getattr(concept_request, name)) for name in ("prompts", "similar")
            }
            self.initial.update(
                concept_request.model_dump(mode="json"), generator=shown.id, **lines
            )
        present = self.initial.get("method", CONCEPT_METHODS.default.name)
        self.fields["method"] = MethodChoice(CONCEPT_METHODS, present).for_an_officer()
        if case.state != State.RECEIVED:
            del self.fields["policy"], self.fields["method"]

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if SLOT in (concept := given.get("concept", "").casefold()):
            self.add_error("concept", f"Leave out the {SLOT}.")
        if concept in map(str.casefold, given.get("similar", ())):
            self.add_error("similar", "This lists the one who is to be erased.")
        if (
            concept
            and concept
            == (given.get("anchor") or Kind(given.get("kind", "person")).anchor).casefold()
        ):
            self.add_error("anchor", "This must differ from what is to be erased.")
        return given


@step(
    "generator",
    operation="name_generator",
    title="Name an image generator",
    intro="The audit judges its pictures against their photos, so add some if they have "
    "no record. After the approval you can only add lines here.",
    button="Save",
    done="Saved.",
    form=NamingForm,
    needs=[(lambda case: nameable(case).exists(), _TOO_LATE)],
)
def name(case: Case, actor: User, generator: RegisteredModel, **given: Any) -> None:
    if generator not in nameable(case):
        raise ConflictError(_TOO_LATE)
    concept_request = ConceptRequest(**given)
    check_takes(generator.profile.get("family", ""), concept_request.method)
    if case.state != State.RECEIVED and (earlier := ConceptRequest.find(case.id, generator.id)):
        _check_only_adds(concept_request, earlier)
    concept_request.keep(case.id, generator.id)
    case.generator_ids = sorted({*case.generator_ids, str(generator.id)})
    case.log(
        Action.GENERATOR_NAMED, actor, model=generator.name, prompts=len(concept_request.prompts)
    )


def _check_only_adds(concept_request: ConceptRequest, earlier: ConceptRequest) -> None:
    """Or a prompt that still draws the person could be taken out of the next audit."""
    if (concept_request.concept, concept_request.kind) != (earlier.concept, earlier.kind):
        raise InputError("What is to be erased was fixed by the approval.")
    for now, before in (
        (concept_request.prompts, earlier.prompts),
        (concept_request.similar, earlier.similar),
    ):
        if now[: len(before)] != before:
            raise InputError("After the approval, keep the earlier lines and add yours below them.")


class DroppingForm(StepForm):
    generator = forms.ModelChoiceField(
        RegisteredModel.objects.none(), label="Image generator", empty_label=None
    )
    note = Text(label="Why", rows=2)

    def fit(self, case: Case) -> None:
        self.offer("generator", named(case))


@step(
    "drop-generator",
    operation="drop_generator",
    title="Leave an image generator out",
    intro="The certificate will say that it was not changed or tested.",
    button="Leave it out",
    done="It is no longer named.",
    form=DroppingForm,
    needs=[UNAPPROVED, (lambda case: case.generator_ids, "It names no image generator.")],
)
def drop(case: Case, actor: User, generator: RegisteredModel, note: str) -> None:
    if generator not in named(case):
        raise ConflictError("The request does not name that generator.")
    case.generator_ids.remove(str(generator.id))
    case.log(Action.GENERATOR_DROPPED, actor, note=note, model=generator.name)
