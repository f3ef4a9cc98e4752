"""A form's field for a large file. The page's script sends it in pieces, and fills in its id."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.utils.html import format_html
from django.utils.safestring import SafeString

from unlearning.errors import InputError
from vestige.accounts.models import User
from vestige.core.forms import Form
from vestige.intake import uploads
from vestige.intake.models import Upload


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
                '<p class="quiet">{}</p>', "Your file is here. Choose one only to replace it."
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
                    self._put(name, str(uploads.whole(user, file.read()).id))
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

    def _put(self, name: str, upload_id: str) -> None:
        self.data[f"{name}-upload"] = upload_id  # type: ignore[index]

    def _is_theirs(self, upload_id: str) -> bool:
        try:
            upload = Upload.objects.filter(id=upload_id, user=self._user, job=None).first()
        except ValidationError:
            return False
        return upload is not None and uploads.is_complete(upload)
