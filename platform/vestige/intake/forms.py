"""Forms that take a large file. The page's script sends it in pieces, and fills in its id."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from vestige.accounts.models import User
from vestige.core.errors import InputError
from vestige.core.forms import Encoding, Form, Line
from vestige.intake import uploads
from vestige.intake.models import Upload
from vestige.jobs.models import Job
from vestige.organisation.forms import SiteChoice
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.registry.models import RegisteredModel


class _Input(forms.FileInput):
    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> str:
        return str(data.get(f"{name}-upload", ""))

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        return format_html(
            '{}<input type="hidden" name="{}-upload" value="{}">{}',
            super().render(name, None, {**attrs, "data-in-pieces": True}, renderer),
            name,
            value or "",
            format_html(
                '<p class="quiet">Your file is here. Choose one only to replace it. If you give '
                'up, <a href="{}">discard it</a>, since certificates wait for it.</p>',
                reverse("uploads"),
            )
            if value
            else "",
        )


class UploadField(forms.CharField):
    widget = _Input
    default_error_messages = {"required": "Choose a file."}
    shown_as = "Uploaded"


class UploadForm(Form):
    """Without the script, a small file comes with the form itself."""

    def __init__(self, data: Any = None, files: Any = None, *, user: User) -> None:
        super().__init__(data and data.copy())
        self._user, self._refusals = user, {}
        self._names = [n for n, field in self.fields.items() if isinstance(field, UploadField)]
        for name in self._names:
            if isinstance(file := files and files.get(name), UploadedFile):
                try:
                    self._put(name, str(uploads.whole(user, file.read(), name=file.name or "").id))
                except InputError as error:
                    self._refusals[name] = str(error)

    @property
    def upload_ids(self) -> list[str]:
        return [self.cleaned_data[name] for name in self._names if self.cleaned_data.get(name)]

    def full_clean(self) -> None:
        for name in self._names:
            if (upload_id := self[name].data) and not self._is_theirs(upload_id):
                self._put(name, "")
                self._refusals[name] = "The upload is incomplete or has expired. Choose it again."
        super().full_clean()
        for name, refusal in self._refusals.items():
            self.errors.pop(name, None)
            self.add_error(name, refusal)

    def discard(self) -> None:
        """Its files are refused for good, and would hold up every certificate."""
        uploads.destroy(self.upload_ids)
        for name in self._names:
            self._put(name, "")

    def _put(self, name: str, upload_id: str) -> None:
        self.data[f"{name}-upload"] = upload_id  # type: ignore[index]

    def _is_theirs(self, upload_id: str) -> bool:
        try:
            upload = Upload.objects.filter(id=upload_id, user=self._user, job=None).first()
        except ValidationError:
            return False
        return upload is not None and uploads.is_complete(upload)


class ImportForm(Form):
    model = forms.ModelChoiceField(
        RegisteredModel.objects.recognisers().order_by("name"), empty_label=None
    )
    skip_unusable = forms.BooleanField(
        label="Leave out photos that are damaged or show no face", required=False
    )
    near_misses_differ = forms.BooleanField(
        label="Anybody whose identifier is only spelt like an erased person's is somebody else",
        help_text="Leave this unticked at first, and the import names them.",
        required=False,
    )
    dry_run = forms.BooleanField(
        label="Only check it, and show whose standing with the model would change", required=False
    )


class PhotosForm(UploadForm, ImportForm):
    field_order = ["file"]
    folded = ("encoding",)
    are_references = is_table = False
    file = UploadField(
        label="ZIP archive",
        help_text="With a folder of photos for each person, named by their identifier.",
    )
    site = SiteChoice(label="The site that they belong to")
    encoding = Encoding()

    def hand_over(self, actor: User) -> Job:
        given = {"declared_in": "", **self.cleaned_data, "are_references": self.are_references}
        given["is_table"] = self.is_table
        given["model"] = str(self.cleaned_data["model"].id)
        return uploads.hand_over(actor, Job.Kind.IMPORT, None, given, self.upload_ids)


class ReferencesForm(PhotosForm):
    are_references = True
    site = None  # type: ignore[assignment]
    declared_in = Line(
        label="Who declares that the model was not trained on them?", max_length=MAX_SOURCE_LENGTH
    )


class RecordsForm(PhotosForm):
    is_table = True
    site = skip_unusable = None  # type: ignore[assignment]
    file = UploadField(
        label="Table of people",
        help_text="A CSV or Excel file with a column 'person', and perhaps 'site' and 'template'.",
    )
    dry_run = forms.BooleanField(label="Only check it", required=False)
