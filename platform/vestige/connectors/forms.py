import base64
import binascii
from typing import Any

from django import forms
from django.core.validators import RegexValidator

from vestige.core.forms import Form, Line, Text
from vestige.organisation.models import Way
from vestige.outbound.hosts import MAX_ADDRESS_LENGTH

_SHORTEST_SECRET_BYTES = 24


def _token(label: str, pattern: str, **options: Any) -> Line:
    check = RegexValidator(rf"^{pattern}\Z", "It holds a character that cannot be part of it.")
    return Line(label=label, max_length=255, validators=[check], **options)


def _secret(label: str, help_text: str = "") -> Line:
    widget = forms.PasswordInput({"autocomplete": "off"}, render_value=True)
    return _token(label, "[!-~]+", help_text=help_text, widget=widget)


def _address(help_text: str, **options: Any) -> Line:
    return Line(max_length=MAX_ADDRESS_LENGTH, help_text=help_text, **options)


class NamedForm(Form):
    name = Line(label="Name of the system", help_text="Certificates print it.")


class SystemForm(NamedForm):
    instructions = Text(label="How to erase somebody there", required=False)


class CompreFaceForm(NamedForm):
    address = _address("Such as https://faces.example.org")
    secret = _secret("API key of its recognition service")


class RekognitionForm(NamedForm):
    folded = ("address",)
    region = _token("Region", "[a-z]+(-[a-z0-9]+){1,4}", help_text="Such as eu-west-1.")
    collection = _token("Collection", r"[\w.-]+")
    access_key = _token("Access key ID", "[A-Za-z0-9]+")
    secret = _secret("Secret access key")
    address = _address("Only if it is not the region's own.", required=False)

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        details = {name: given.pop(name, "") for name in ("region", "collection", "access_key")}
        usual = f"https://rekognition.{details['region']}.amazonaws.com"
        return given | {"details": details, "address": given.get("address") or usual}


class SignedCallForm(NamedForm):
    address = _address("Where it takes both calls.")
    secret = _secret("Shared secret", "Make one with: echo whsec_$(openssl rand -base64 32)")

    def clean_secret(self) -> str:
        secret = str(self.cleaned_data["secret"])
        try:
            size = len(base64.b64decode(secret.removeprefix("whsec_"), validate=True))
        except binascii.Error:
            size = 0
        if size < _SHORTEST_SECRET_BYTES:
            raise forms.ValidationError(
                f"Give whsec_, then at least {_SHORTEST_SECRET_BYTES} random bytes in base64."
            )
        return secret


FORMS: dict[str, type[NamedForm]] = {
    Way.COMPREFACE: CompreFaceForm,
    Way.REKOGNITION: RekognitionForm,
    Way.SIGNED_CALL: SignedCallForm,
}
