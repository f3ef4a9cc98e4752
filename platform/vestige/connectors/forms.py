import base64
import binascii
import re
from typing import Any

from django import forms
from django.core.validators import RegexValidator

from vestige.core.forms import Encoding, Form, Line, Text
from vestige.organisation.forms import SiteChoice
from vestige.organisation.models import Way
from vestige.outbound.hosts import MAX_ADDRESS_LENGTH
from vestige.registry.models import ModelVersion, RegisteredModel

_SHORTEST_SECRET_BYTES = 24


def _token(label: str, pattern: str, **options: Any) -> Line:
    check = RegexValidator(rf"^{pattern}\Z", "It holds a character that cannot be part of it.")
    return Line(label=label, max_length=255, validators=[check], **options)


def _secret(label: str, help_text: str = "", **options: Any) -> Line:
    widget = forms.PasswordInput({"autocomplete": "off"}, render_value=True)
    return _token(label, "[!-~]+", help_text=help_text, widget=widget, **options)


def _address(help_text: str, **options: Any) -> Line:
    return Line(max_length=MAX_ADDRESS_LENGTH, help_text=help_text, **options)


class NamedForm(Form):
    name = Line(label="Name of the system", help_text="Certificates print it.")


class _SitedForm(NamedForm):
    site = SiteChoice(label="Its site", blank="None: it serves every site")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["site"] = self.fields.pop("site")


class SystemForm(_SitedForm):
    instructions = Text(label="How to erase somebody there", required=False)


class CompreFaceForm(_SitedForm):
    address = _address("Such as https://faces.example.org")
    secret = _secret("API key of its recognition service")


class RekognitionForm(_SitedForm):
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


class SignedCallForm(_SitedForm):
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


def _sql_name(label: str, **options: Any) -> Line:
    check = RegexValidator("%", "A name with a percent sign cannot be used.", inverse_match=True)
    return Line(label=label, max_length=127, validators=[check], **options)


def _recogniser(label: str, **options: Any) -> "forms.ModelChoiceField[RegisteredModel]":
    models = RegisteredModel.objects.recognisers().order_by("name")
    return forms.ModelChoiceField(models, label=label, **options)


class SqlTableForm(_SitedForm):
    address = _address("Such as postgresql://db.example.org:5432")
    database = _sql_name("Database")
    user = _sql_name("Role", help_text="It must be able to read and delete the table's rows.")
    secret = Line(
        label="Password",
        max_length=255,
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
    )
    table = _sql_name("Table", help_text="As it is spelt in the database, such as doors.templates.")
    identifier_column = _sql_name("Column of people's identifiers")
    template_column = _sql_name(
        "Column of templates",
        help_text="Name it and their model, and Vestige can migrate them to a new key.",
        required=False,
    )
    model = _recogniser("Model that made the templates", required=False, empty_label="Not known")
    is_plain = forms.BooleanField(label="Connect without TLS", required=False)

    def clean_address(self) -> str:
        address = str(self.cleaned_data["address"]).rstrip("/")
        if not re.fullmatch(r"postgresql://[^/?#]+", address):
            raise forms.ValidationError("Give postgresql://HOST:PORT, and nothing after it.")
        return address

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if given.get("template_column") and not given.get("model"):
            self.add_error("model", "Say which model made the templates.")
        model = given.pop("model", None)
        own = ("database", "user", "table", "identifier_column", "template_column", "is_plain")
        details = {name: given.pop(name, "") for name in own}
        return given | {"details": details | {"model": str(model.id) if model else ""}}


_SET_ENCODING = "Encoding of its manifest, or of the names in a tar file"


def _learners(label: str) -> "forms.ModelMultipleChoiceField[RegisteredModel]":
    return forms.ModelMultipleChoiceField(
        RegisteredModel.objects.recognisers().order_by("name"),
        label=label,
        help_text="Everybody in it goes on record as trained on.",
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )


class IndexingForm(Form):
    folded = ("encoding",)
    trained = _learners("Models whose new live version learnt from it")
    accept_missing = forms.BooleanField(
        label="Any files that are missing were deleted on purpose",
        help_text="Otherwise a set that has lost many is taken for a volume that is not mounted.",
        required=False,
    )
    encoding = Encoding(_SET_ENCODING)


class TrainingSetForm(NamedForm):
    folded = ("encoding", "region", "access_key", "secret")
    name = Line(label="Name of the set", help_text="Certificates print it.")
    location = Line(
        label="Where it lies",
        help_text="A folder on the workers, such as /data/faces, or a bucket's prefix, such as "
        "https://s3.example.org/bucket/faces. It may also be one tar or RecordIO file.",
        max_length=MAX_ADDRESS_LENGTH,
    )
    manifest = Line(
        label="Its manifest",
        help_text="A table within it, with the columns 'path' and 'person'. Without one, it has "
        "a folder for each person, named by their identifier.",
        max_length=1000,
        required=False,
    )
    model = _recogniser("Model to search it with", empty_label=None)
    trained = _learners("Models whose live version learnt from it")
    may_delete = forms.BooleanField(
        label="Vestige may delete an erased person's files from it",
        help_text="Otherwise each erasure gives you a list of the files, and waits until they go.",
        required=False,
    )
    encoding = Encoding(_SET_ENCODING)
    region = _token("The bucket's region", "[a-z0-9-]+", required=False)
    access_key = _token("Access key ID", "[!-~]+", required=False)
    secret = _secret("Secret access key", required=False)


class CheckpointFolderForm(NamedForm):
    folded = ("region", "access_key", "secret")
    name = Line(label="Name of the folder", help_text="Certificates print it.")
    location = Line(
        label="Where it lies",
        help_text="A folder on the workers, such as /data/mlruns, or a bucket's prefix.",
        max_length=MAX_ADDRESS_LENGTH,
    )
    model = forms.ModelChoiceField(
        RegisteredModel.objects.order_by("name"), label="Whose checkpoints it has", empty_label=None
    )
    region, access_key, secret = map(TrainingSetForm.base_fields.get, folded)


class PlacingForm(Form):
    path = Line(
        label="A run's folder within it, or one file",
        help_text="Such as 1/8f3a. The answer covers the files that are there now.",
        max_length=1000,
    )
    version = forms.ModelChoiceField(
        ModelVersion.objects.filter(origin__in=ModelVersion.TRAINED_ELSEWHERE).order_by(
            "model__name", "-number"
        ),
        label="The version that this run trained",
        required=False,
    )
    saw_nobody = forms.BooleanField(label="It was trained on none of our people", required=False)

    def clean(self) -> dict[str, Any]:
        if bool(self.cleaned_data.get("version")) == self.cleaned_data.pop("saw_nobody"):
            raise forms.ValidationError("Name the version, or say that the run saw nobody.")
        return self.cleaned_data


FORMS: dict[str, type[NamedForm]] = {
    Way.COMPREFACE: CompreFaceForm,
    Way.REKOGNITION: RekognitionForm,
    Way.SIGNED_CALL: SignedCallForm,
    Way.SQL_TABLE: SqlTableForm,
}
