from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from django import forms
from django.core.validators import RegexValidator
from django.db.models import QuerySet

from unlearning.face.profile import parse_profile
from unlearning.face.shards.index import MAX_SHARDS
from unlearning.methods import FACE_METHODS
from unlearning.readers.tables import MAX_BYTES
from vestige.core.errors import InputError
from vestige.core.forms import Choice, Day, Encoding, Form, Line, Lines
from vestige.intake import uploads
from vestige.intake.forms import UploadField, UploadForm
from vestige.intake.training_lists import HandedList, NearMisses, read_list
from vestige.organisation.forms import SiteChoice
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.registry.models import MAX_BUILD_NAME, Deployment, ModelVersion, RegisteredModel

_MODEL_FILE = "ONNX, safetensors, a PyTorch state dict, or dlib's .dat."
_LIST = "A CSV or Excel file with a column 'person'."
# A longer list is read by a job, and not while a page or a call waits.
LONG_LIST_BYTES = 250_000
_PROFILE = ("threshold", "metric", "mean", "std", "channels")


class BuildName(Line):
    def __init__(self, **options: Any) -> None:
        plain = RegexValidator(r"^[a-z0-9][a-z0-9_-]*\Z", "Use small letters, digits and hyphens.")
        super().__init__(max_length=MAX_BUILD_NAME, validators=[plain], **options)


def _citation(**options: Any) -> Line:
    return Line(
        label="Who declares this, and where is it on record?",
        help_text="Certificates cite it. For example: ML team, training run of 3 May 2026.",
        max_length=MAX_SOURCE_LENGTH,
        **options,
    )


def _or_the_usual(label: str, choices: dict[str, str]) -> forms.ChoiceField:
    usual = {"": "The usual for its format"}
    return forms.ChoiceField(label=label, choices=usual | choices, required=False)


def handed_list(given: Mapping[str, Any]) -> HandedList | None:
    """From a form's answers, which a job keeps as its settings. None if nothing was said."""
    if given.get("manifest"):
        content = uploads.read(given["manifest"], limit=MAX_BYTES)
        handed = read_list(content, Path("The list"), given.get("encoding"))
    elif given.get("saw_nobody"):
        handed = HandedList()
    else:
        return None
    return replace(
        handed,
        is_complete=bool(given.get("is_complete") or given.get("saw_nobody")),
        source=given.get("declared_in", ""),
        near_misses=given.get("near_misses", ""),
    )


class ManifestForm(UploadForm):
    """Reads `manifest` into `handed`, which stays None if nothing was said or it `is_long`."""

    needs_manifest, is_long = True, False
    folded: tuple[str, ...] = ("encoding",)
    handed: HandedList | None = None
    near_misses = forms.ChoiceField(
        label="Rows that are spelt almost like somebody's identifier",
        help_text="Such as ORL-21 for orl-21, or 42.0 for 0042. If only some of them are those "
        "people, correct these in the list.",
        choices=[("", "Show them to me, if there are any"), *NearMisses.choices],
        required=False,
    )
    encoding = Encoding("The list's encoding")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["near_misses"] = self.fields.pop("near_misses")

    @property
    def has_list(self) -> bool:
        return self.is_long or self.handed is not None

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if given.get("manifest") and given.get("saw_nobody"):
            self.add_error("saw_nobody", "Give a list or tick this, not both.")
            return given
        size = uploads.size_of(given["manifest"]) if given.get("manifest") else 0
        self.is_long = LONG_LIST_BYTES < size <= MAX_BYTES
        try:
            self.handed = None if self.is_long else handed_list(given)
        except InputError as error:
            self.add_error("manifest", str(error))
        if not self.has_list and self.needs_manifest and "manifest" in given:
            self.add_error("manifest", "Give the list, or tick that it saw none of your people.")
        if self.has_list and given.get("declared_in") == "":
            self.add_error("declared_in", "Say who declares it.")
        return given


class CheckForm(ManifestForm):
    manifest = UploadField(label="Training manifest", help_text=_LIST)


class TrainingForm(ManifestForm):
    manifest = UploadField(label="Everyone that it was trained on", help_text=_LIST, required=False)
    saw_nobody = forms.BooleanField(label="It was trained on none of our people", required=False)
    declared_in = _citation()


class _PartialListForm(TrainingForm):
    is_complete = forms.BooleanField(
        label="The list is complete: it was trained on nobody else",
        help_text="It then also speaks for people who enrol later.",
        required=False,
    )


class TrainingDeclarationForm(_PartialListForm):
    field_order = ["version", "manifest", "is_complete"]
    version = forms.ModelChoiceField(
        ModelVersion.objects.none(),
        help_text="A version that was trained from another also holds what that one learnt.",
        empty_label=None,
        required=False,
    )

    def __init__(self, *args: Any, model: RegisteredModel, **options: Any) -> None:
        super().__init__(*args, **options)
        self._model = model
        self.offer("version", _released(model))

    def clean_version(self) -> str:
        """As a job keeps it."""
        return str((self.cleaned_data["version"] or self._model.live).id)


def _released(model: RegisteredModel) -> QuerySet[ModelVersion]:
    """The live one first."""
    return model.versions.filter(state__in=ModelVersion.RELEASED).order_by("state", "-number")


class BaseForm(UploadForm):
    base = UploadField(label="Base model", help_text=_MODEL_FILE)
    never_saw_them = forms.BooleanField(label="It was trained on none of our people")


class AdmissionForm(TrainingForm):
    field_order = ["file", "base", "from_scratch"]
    file = UploadField(label="Model file", help_text="Of the same kind as its present version.")
    base = UploadField(
        label="The model that its training began from",
        help_text="One of this model's versions, as you downloaded it, or a model that saw none of "
        "your people. Vestige checks this against a recogniser's weights.",
        required=False,
    )
    from_scratch = forms.BooleanField(label="Its training began from scratch", required=False)
    threshold = forms.FloatField(
        label="A recogniser's match threshold, if it has changed", required=False
    )
    drop_templates = forms.BooleanField(
        label="People who have a template and no photo may have to enrol again",
        help_text="Their templates are kept if they are shown to work with this version.",
        required=False,
    )

    def clean(self) -> dict[str, Any]:
        try:
            check_start_is_stated(given := super().clean())
        except InputError as error:
            self.add_error("base", str(error))
        return given


def check_start_is_stated(given: Mapping[str, Any]) -> None:
    if bool(given.get("base")) == bool(given.get("from_scratch")):
        raise InputError("Say where its training began: give its base, or say from scratch.")


class BuildForm(UploadForm):
    name = BuildName(label="Name of the build", help_text="Such as int8. Deployments go by it.")
    file = UploadField(label="Its file", help_text="One that Vestige can run, such as ONNX.")


class _NamedForm(UploadForm):
    name = Line(label="Name", help_text="Certificates print it.")

    def clean_name(self) -> str:
        if RegisteredModel.objects.filter(name=(name := str(self.cleaned_data["name"]))).exists():
            raise forms.ValidationError("A model of that name is already registered.")
        return name


class GeneratorForm(_NamedForm):
    file = UploadField(
        label="Its diffusers folder, as a ZIP",
        help_text="Stable Diffusion 1.x, 2.x, XL or 3, or FLUX.1, with safetensors weights.",
    )


class RegistrationForm(_NamedForm, _PartialListForm):
    field_order = ["name", "file", "search", "threshold", "base", "manifest", "is_complete"]
    needs_manifest = False
    folded = ("encoding", "metric", "mean", "std", "channels")
    file = UploadField(label="Model file", help_text=_MODEL_FILE)
    search = Choice(
        label="How is it used?",
        choices={"1:1": "To confirm a claimed identity", "1:N": "To search for who somebody is"},
    )
    threshold = forms.FloatField(
        label="Match threshold",
        help_text="As your system runs it. dlib's is known.",
        required=False,
    )
    base = UploadField(
        label="Base model",
        help_text="One that never saw your people, such as the one that training began from.",
        required=False,
    )
    declared_in = _citation(required=False)
    metric = _or_the_usual("Metric", {"cosine": "Cosine", "euclidean": "Euclidean"})
    mean = Line(help_text="Taken off pixels of 0 to 255. One number, or three.", required=False)
    std = Line(label="Divisor", help_text="What they are then divided by.", required=False)
    channels = _or_the_usual("Order of colours", {"rgb": "RGB", "bgr": "BGR"})

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        given["profile"] = {n: v for n in _PROFILE if (v := given.pop(n, "")) not in ("", None)}
        try:
            parse_profile(given["profile"])
        except InputError as error:
            self.add_error(None, str(error))
        return given


class HoldForm(Form):
    until = Day(label="Keep them until")


class ThresholdForm(Form):
    threshold = forms.FloatField(label="Match threshold", help_text="As your system runs it.")


class DeploymentForm(Form):
    name = Line(help_text="Certificates print it, so name no person.")
    kind = Choice(label="What is it?", choices=Deployment.Kind)
    version = forms.ModelChoiceField(
        ModelVersion.objects.none(), label="The version that it has", empty_label=None
    )
    build = BuildName(
        label="The name of its build, such as int8",
        help_text="It then fetches and confirms the build of that name, which you attach to each "
        "version.",
        required=False,
    )
    sha256 = Line(
        label="For a build that is not attached, its file's SHA-256", max_length=400, required=False
    )
    contact = forms.EmailField(
        label="Address to tell when it must be replaced", max_length=254, required=False
    )
    holds_templates = forms.BooleanField(
        label="It keeps templates of its own, so every erasure needs a task there", required=False
    )
    site = SiteChoice(label="Its site", blank="None: it serves every site")

    def __init__(self, *args: Any, model: RegisteredModel, **options: Any) -> None:
        super().__init__(*args, **options)
        self.offer("version", _released(model))

    @staticmethod
    def answers_for(deployment: Deployment) -> dict[str, Any]:
        """What is on record, to be corrected."""
        now = {name: getattr(deployment, name) for name in DeploymentForm.base_fields}
        return now | {"sha256": deployment.sha256 * (deployment.is_build and not deployment.build)}

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if (
            given.get("kind") == Deployment.Kind.BUILD
            and given.get("sha256") == given.get("build") == ""
        ):
            self.add_error("sha256", "Give the build's name, or the hash of its file.")
        return given


class ConfirmationForm(Form):
    sha256 = Line(label="SHA-256 that it reports of the file it now runs", max_length=400)
    built_from = Line(label="SHA-256 of the file that it was built from", max_length=400)
    old_is_deleted = forms.BooleanField(label="It has confirmed that every earlier copy is deleted")


class RetirementForm(Form):
    is_deleted = forms.BooleanField(
        label="It has confirmed that the model and any templates are deleted"
    )


class ErasureDefaultsForm(Form):
    default_method = Choice(
        label="How people are erased, unless the officer chooses otherwise",
        choices=FACE_METHODS.offered,
    )
    renews_key = forms.BooleanField(
        label="Give it a new key with each erasure",
        help_text="Leaked templates then stop working. But every system that keeps templates must "
        "migrate them each time, and the certificate waits for that.",
        required=False,
    )
    has_no_training_set = forms.BooleanField(
        label="We keep none of its training photos outside Vestige",
        help_text="Certificates print that as declared. Otherwise, register its training set, or "
        "each erasure gets a task to delete the person's training photos.",
        required=False,
    )


class NoCheckpointsForm(Form):
    is_so = forms.BooleanField(
        label="We keep no checkpoint, experiment or other copy of it, but for its deployments",
        required=False,
    )


class ReleaseDayForm(Form):
    release_day = Day(
        label="A release day",
        help_text="Leave it empty, and deployments are offered each erasure at once.",
        required=False,
    )
    release_weeks = forms.IntegerField(
        label="Weeks from one release day to the next", min_value=1, max_value=13, initial=1
    )


class KeyConfirmationForm(Form):
    system = Line(label="Name of the system or deployment")
    outcome = Choice(
        label="What has it confirmed?",
        choices={
            "migrated": "It has migrated all its templates of this model",
            "no_templates": "It keeps no templates of this model",
        },
    )
    key_is_deleted = forms.BooleanField(
        label="It has no copy of the key, and no template from before it"
    )


class ConversionForm(Form):
    folded = ("settings",)
    shards = Line(
        label="Numbers of shards to try",
        help_text="Such as 16, 64. Each takes about as long as training did. Leave it empty to "
        "keep the present recipe or, if there is none, to try up to three that suit your data.",
        required=False,
    )
    settings = Lines(
        label="Training settings",
        help_text="One on each line, such as epochs=20 or layers=all.",
    )

    def clean_shards(self) -> list[int]:
        numbers = self.cleaned_data["shards"].replace(",", " ").split()
        if not all(number.isdecimal() for number in numbers):
            raise forms.ValidationError("Give whole numbers, with commas between them.")
        return list(map(int, numbers))

    def clean_settings(self) -> dict[str, str]:
        pairs = [line.partition("=") for line in self.cleaned_data["settings"]]
        if not all(sign for _, sign, _ in pairs):
            raise forms.ValidationError("Write each as a name, an equals sign and a value.")
        return {name.strip(): value.strip() for name, _, value in pairs}


class AdoptionForm(Form):
    shards = forms.IntegerField(label="Number of shards", min_value=1, max_value=MAX_SHARDS)
    remake_templates = forms.BooleanField(
        label="Make the templates again, from the stored photos",
        help_text="Choose this if the existing ones match much less often. Anybody who has a "
        "template and no photo must then enrol again.",
        required=False,
    )
