from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import BLANK_CHOICE_DASH

from unlearning.errors import InputError
from unlearning.face.settings import SETTINGS
from vestige.accounts.duties import Role
from vestige.accounts.models import User
from vestige.cases.briefs import METHODS
from vestige.cases.deadlines import REGIMES, country_named
from vestige.cases.law import REFUSALS, Exemption, Ground, Objection, Proof
from vestige.cases.models import Case, Lookalike, State
from vestige.cases.traces import traces_of
from vestige.certificates.models import Certificate
from vestige.core.forms import Choice, Day, Form, Line, Text
from vestige.gallery.identifiers import MAX_LENGTH
from vestige.workflow.casework import approval, clocks, closing, tasks

POLICY_WORDING = {
    "strict": "Everything: the model no longer links them to old templates, shows no trace of "
    "having learnt from them, and does not give away the erasure",
    "influence": "Only that it shows no trace of them, and does not give away the erasure",
    "unrecognisable": "Only that it no longer links them to old templates",
}
_TO_THE_PERSON = "The person will read this."


class _SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class Photos(forms.FileField):
    widget = _SeveralFiles(attrs={"accept": "image/*"})

    def clean(self, data: Any, initial: Any = None) -> list[bytes]:
        files = [super(Photos, self).clean(file) for file in data or [None]]
        return [file.read() for file in files if file]


def _note(label: str = "Note for the record") -> Text:
    return Text(label=label, required=False, rows=2)


def _exemption(label: str, help_text: str = "") -> forms.ChoiceField:
    choices = [*BLANK_CHOICE_DASH, *Exemption.choices]
    return forms.ChoiceField(label=label, help_text=help_text, choices=choices, required=False)


class RequestForm(Form):
    subject = Line(
        label="Person's identifier",
        max_length=MAX_LENGTH,
        help_text="Exactly as they were enrolled. Leave it empty if you cannot find them yet.",
        required=False,
    )
    name = Line(label="Their name", required=False)
    email = forms.EmailField(
        label="Email address for our answers",
        help_text="Without one, you send each notice by hand.",
        max_length=254,
        required=False,
    )
    agent = Line(label="If somebody acts for them, that agent's name", required=False)
    received = Day(label="Date received", help_text="The time allowed runs from this day.")
    regime = forms.ChoiceField(label="Law", choices=REGIMES)
    country = Line(
        label="Country whose holidays count", help_text="Such as DE, or DE-BY.", required=False
    )
    ground = forms.ChoiceField(label="Their reason", choices=Ground)
    message = Text(label="What they asked", required=False, rows=3)

    def clean_country(self) -> str:
        try:
            return country_named(self.cleaned_data["country"])
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class CaseForm(Form):
    def __init__(self, *args: Any, case: Case) -> None:
        super().__init__(*args)
        self.fit(case)

    def fit(self, case: Case) -> None:
        """Leave out what does not apply to this request."""


class NoteForm(CaseForm):
    note = _note()


def similar_field(case: Case) -> forms.BooleanField:
    found = "; ".join(traces_of(case).doubts)
    return forms.BooleanField(
        label="I have checked whatever is spelt almost like their details, and it is not them",
        help_text=found and f"Vestige has {found}.",
        required=False,
    )


class NotFoundForm(NoteForm):
    def fit(self, case: Case) -> None:
        self.fields = {"similar_are_others": similar_field(case), **self.fields}


class ReasonForm(CaseForm):
    reason = Text(help_text=_TO_THE_PERSON)


class ProofRequestForm(CaseForm):
    reason = Text(
        label="What should they send?",
        help_text=f"Ask only if in real doubt, and for no more than you need. {_TO_THE_PERSON}",
    )


class IdentityForm(CaseForm):
    identifier = Line(
        label="Their identifier in our records",
        help_text="You confirm that it is this person's own.",
        max_length=MAX_LENGTH,
        required=False,
    )
    proof = Choice(label="How do you know that it is them?", choices=Proof)
    agent_is_authorised = forms.BooleanField(
        label="I have seen that the agent has the person's authority"
    )
    restart_clock = forms.BooleanField(
        label="Count the time allowed from today, because we had to wait for proof",
        help_text="In the EU this is contested. It goes on the record.",
        required=False,
    )
    note = _note()

    def fit(self, case: Case) -> None:
        self.initial["identifier"] = case.file.details().identifier
        if not case.person_id and (similar := ", ".join(traces_of(case).similar)):
            self.fields["identifier"].help_text += f" Similar ones on record: {similar}."
        for name, applies in (
            ("identifier", not case.person_id),
            ("agent_is_authorised", case.by_agent),
            ("restart_clock", clocks.can_restart(case)),
        ):
            if not applies:
                del self.fields[name]


class RefusalForm(CaseForm):
    ground = Choice()
    reason = Text(label="Why it applies", help_text=_TO_THE_PERSON)

    def fit(self, case: Case) -> None:
        proved = {key: label for key, label in REFUSALS.items() if key != Objection.UNPROVED}
        self.fields["ground"] = Choice(
            label="Ground",
            choices=proved if case.verified_at else Objection,
            help_text="" if case.verified_at else "Other grounds need their identity confirmed.",
        )


class HoldForm(CaseForm):
    ground = Choice(choices=Exemption)
    until = Day(label="Review it by")
    reason = Text(label="Why it applies", help_text=_TO_THE_PERSON)


class DuplicateForm(CaseForm):
    def fit(self, case: Case) -> None:
        self.fields["original"] = forms.ModelChoiceField(
            closing.originals(case).order_by("filed_at"),
            label="The request that stays open",
            empty_label=None,
        )


class AssignmentForm(Form):
    assignee = forms.ModelChoiceField(
        User.objects.filter(role=Role.DPO, is_active=True).order_by("username"),
        label="Officer",
        empty_label="Nobody in particular",
        required=False,
    )


class CaseAssignmentForm(CaseForm, AssignmentForm):
    def fit(self, case: Case) -> None:
        self.initial["assignee"] = case.assignee_id


class RetryForm(CaseForm):
    folded = ("method",)
    method = forms.ChoiceField(label="Erasure method", choices={name: name for name in SETTINGS})

    def fit(self, case: Case) -> None:
        if case.state in (State.ERASING, State.REJECTED):
            self.initial["method"] = approval.method_in_use(case)
            if case.generator_id:
                choices = {name: name for name in METHODS}
                self.fields["method"] = forms.ChoiceField(label="Erasure method", choices=choices)
        else:
            del self.fields["method"]


class NewTaskForm(CaseForm):
    system = Line(label="Name of the system", help_text="The certificate prints it.")
    note = _note("What must be done there")


class CommentForm(CaseForm):
    text = Text(label="Comment", rows=3)


class AttachmentForm(CaseForm):
    file = forms.FileField(
        help_text="Up to 10 MB. It is encrypted, and destroyed with the person's data."
    )


class PhotosForm(CaseForm):
    photos = Photos(help_text="Up to 10 MB at a time. Only the audit uses them.")


class RevocationForm(CaseForm):
    ground = Choice(help_text="The public page shows it.", choices=Certificate.Revocation)
    reason = Text(label="What happened", help_text=_TO_THE_PERSON)


class ApprovalForm(Form):
    folded: tuple[str, ...] = ("policy", "model_exemption", "kept_in", "kept_exemption")
    policy = Choice(
        label="What the audit must show",
        choices=POLICY_WORDING,
        initial="strict",
        help_text="Each also requires that everybody else is recognised as before.",
    )
    model_exemption = _exemption(
        "Leave the face model as it is, under this exception",
        "Their photos and templates are still erased. They are told why, and get no certificate.",
    )
    kept_in = forms.MultipleChoiceField(
        label="Leave their data in these outside systems",
        help_text="A connected system deletes it as soon as you approve.",
        choices=lambda: [(name, name) for name in tasks.standing_systems()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    kept_exemption = _exemption("The exception for those systems", "There is then no certificate.")


class LookalikeForm(Form):
    person_id = forms.UUIDField(widget=forms.HiddenInput)
    verdict = Choice(label="Whose record is it?", choices=Lookalike.Verdict)

    def __init__(self, data: Any, *, photos: Sequence[UUID], **options: Any) -> None:
        super().__init__(data, **options)
        self.fields["photos"] = forms.TypedMultipleChoiceField(
            choices=[(photo, "") for photo in photos], coerce=UUID, required=False
        )
