from typing import Any

from django import forms

from unlearning.concept.contexts import SLOT, Kind
from unlearning.concept.settings import DEFAULT_METHOD
from unlearning.errors import InputError
from vestige.cases.briefs import METHODS, Brief
from vestige.cases.models import Case, State
from vestige.core.forms import Choice, Line, Text, one_line
from vestige.workflow.casework import generators
from vestige.workflow.casework.forms import CaseForm

MOST_LINES = 200
POLICY_WORDING = {
    "concept": "It no longer draws them, and draws everything else as before",
    "concept_strict": "That, and no probe gets them back. Choose this if you give the weights out",
}


class Lines(Text):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=100 * MOST_LINES, rows=3, required=False, **options)

    def clean(self, value: object) -> list[str]:
        try:
            lines = list(
                dict.fromkeys(filter(None, map(one_line, super().clean(value).split("\n"))))
            )
        except InputError as error:
            raise forms.ValidationError(str(error)) from None
        if len(lines) > MOST_LINES:
            raise forms.ValidationError(f"Give at most {MOST_LINES} lines.")
        return lines


class NamingForm(CaseForm):
    folded: tuple[str, ...] = ("kind", "anchor", "policy", "method")
    generator = forms.ChoiceField()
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
    policy = Choice(label="What the audit must show", choices=POLICY_WORDING, initial="concept")
    method = forms.ChoiceField(
        label="Erasure method", choices={name: name for name in METHODS}, initial=DEFAULT_METHOD
    )

    def fit(self, case: Case) -> None:
        self.fields["generator"] = forms.ModelChoiceField(
            generators.nameable(case), label="Image generator", empty_label=None
        )
        if case.state != State.RECEIVED:
            del self.fields["policy"], self.fields["method"]
        shown = case.generator or generators.named(case).first()
        if not self.is_bound and shown and (brief := Brief.find(case.id, shown.id)):
            lines = {name: "\n".join(getattr(brief, name)) for name in ("prompts", "similar")}
            self.initial.update(brief.model_dump(mode="json"), generator=shown.id, **lines)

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


class DroppingForm(CaseForm):
    generator = forms.ChoiceField()
    note = Text(label="Why", rows=2)

    def fit(self, case: Case) -> None:
        self.fields["generator"] = forms.ModelChoiceField(
            generators.named(case), label="Image generator", empty_label=None
        )
