from django import forms
from django.forms.boundfield import BoundField
from django.utils.safestring import SafeString

from vestige.core.forms import Form, Line
from vestige.organisation.models import Site


class _OfferedIfAny(BoundField):
    @property
    def is_hidden(self) -> bool:
        return not Site.objects.exists()

    def __str__(self) -> SafeString:
        return SafeString() if self.is_hidden else super().__str__()


class SiteChoice(Line):
    """A page offers it only once there are sites."""

    bound_field_class = _OfferedIfAny

    def __init__(self, *, label: str, blank: str = "No site", help_text: str = "") -> None:
        def choices() -> list[tuple[str, str]]:
            names = Site.objects.order_by("name").values_list("name", "name")
            return [("", blank), *names]

        widget = forms.Select(choices=choices)  # type: ignore[arg-type]
        super().__init__(label=label, help_text=help_text, widget=widget, required=False)

    def validate(self, value: str) -> None:
        if value and not Site.objects.filter(name=value).exists():
            raise forms.ValidationError("There is no site of that name.")


class NewSiteForm(Form):
    name = Line(label="Name of the site")


class NamedSiteForm(Form):
    site = Line(label="Name of the site")


class SiteRenamingForm(NamedSiteForm):
    name = Line(label="Its new name")


class PlacementForm(Form):
    system = Line(label="Name of the system or deployment")
    site = SiteChoice(label="Its site", blank="None: it serves every site")
