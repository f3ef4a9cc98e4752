from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import forms

from vestige.cases.models import Lookalike
from vestige.gallery.identifiers import MAX_LENGTH

POLICY_WORDING = {
    "strict": "Strict: no link to old templates, no trace of training, no sign of the erasure",
    "influence": "Influence: no trace of training and no sign of the erasure",
    "unrecognisable": "Unrecognisable: no link to old templates",
}


class RequestForm(forms.Form):
    subject = forms.CharField(
        label="Person's identifier",
        max_length=MAX_LENGTH,
        help_text="Exactly as they were enrolled.",
    )
    received = forms.DateField(
        label="Date received",
        # Anything but the ISO order could be read two ways.
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput(attrs={"type": "date"}, format="%Y-%m-%d"),
        help_text="The one month allowed runs from this day.",
    )


class ApprovalForm(forms.Form):
    policy = forms.ChoiceField(
        label="What the audit must show",
        choices=POLICY_WORDING,
        initial="strict",
        widget=forms.RadioSelect,
        help_text="Each also requires that nobody else is harmed.",
    )
    identity_verified = forms.BooleanField(
        label="I have confirmed that the request comes from this person, or on their behalf",
        error_messages={"required": "Confirm who made the request before you approve it."},
    )


class LookalikeForm(forms.Form):
    person_id = forms.UUIDField(widget=forms.HiddenInput)
    verdict = forms.ChoiceField(
        label="Whose record is it?",
        choices=Lookalike.Verdict,
        widget=forms.RadioSelect,
        error_messages={"required": "Choose one of the three."},
    )

    def __init__(self, data: Any, *, photos: Sequence[UUID], **options: Any) -> None:
        super().__init__(data, label_suffix="", **options)
        self.fields["photos"] = forms.TypedMultipleChoiceField(
            choices=[(photo, "") for photo in photos], coerce=UUID, required=False
        )
