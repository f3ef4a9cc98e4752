from typing import Any

from allauth.account.forms import LoginForm
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.validators import UnicodeUsernameValidator

from vestige.accounts.models import Role
from vestige.core.forms import Form, Line

_ROLES = {
    Role.DPO: "Data protection officer: handles and approves requests",
    Role.AUDITOR: "Auditor: reviews the tests of an erased model",
    Role.ENGINEER: "ML engineer: looks after models, photos and deployments",
    Role.VIEWER: "Viewer: reads, and changes nothing",
    Role.ADMIN: "Administrator: manages people, keys, models and settings",
}


class SignInForm(LoginForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["login"].label = "Username"
        for field in self.fields.values():
            field.widget.attrs.pop("placeholder", None)


class PasswordForm(Form):
    password = forms.CharField(
        label="Choose a password",
        help_text="At least 12 characters. A few words are easier to remember than symbols.",
        strip=False,
        max_length=200,
        validators=[validate_password],
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
    )


class ColleagueForm(Form):
    name = Line(label="Full name", help_text="Certificates name who approved and who reviewed.")
    username = forms.CharField(max_length=150, validators=[UnicodeUsernameValidator()])
    email = forms.EmailField(label="Email address", max_length=254)


class RoleForm(Form):
    role = forms.ChoiceField(choices=_ROLES, widget=forms.RadioSelect)


class InvitationForm(RoleForm, ColleagueForm):
    pass


class AccessForm(RoleForm):
    field_order = ["name", "email"]
    name = Line(
        label="Full name",
        help_text="Certificates that are already issued keep the name that they print.",
        required=False,
    )
    email = forms.EmailField(label="Email address", max_length=254, required=False)
    is_active = forms.BooleanField(
        label="May sign in",
        help_text="If you untick this, their sessions and API keys end for good.",
        required=False,
    )
