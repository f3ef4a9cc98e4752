"""What an import of photos asks."""

from django import forms

from vestige.core.forms import Line
from vestige.intake.fields import UploadField, UploadForm
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.registry.models import RegisteredModel


class PhotosForm(UploadForm):
    file = UploadField(
        label="ZIP archive",
        help_text="With a folder of photos for each person, named by their identifier.",
    )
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


class ReferencesForm(PhotosForm):
    declared_in = Line(
        label="Who declares that the model was not trained on them?", max_length=MAX_SOURCE_LENGTH
    )
