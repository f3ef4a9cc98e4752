"""What all forms share."""

import unicodedata
from dataclasses import dataclass
from typing import Any, Self, cast

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict

from unlearning.readers.encodings import canonical
from vestige.core.errors import InputError


class Form(forms.Form):
    # The browser's own bubbles would hide our summary of errors.
    use_required_attribute = False

    folded: tuple[str, ...] = ()
    """Fields that few need. The page puts them away."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.label_suffix = ""
        for field in self._file_fields:
            field.widget.attrs["hx-preserve"] = True

    @property
    def _file_fields(self) -> list[forms.FileField]:
        return [field for field in self.fields.values() if isinstance(field, forms.FileField)]

    @property
    def keeps_files(self) -> bool:
        """No server can fill a file field in, so htmx swaps the page around the chosen files."""
        return bool(self._file_fields)

    @classmethod
    def of(cls, request: HttpRequest, **options: Any) -> Self:
        if request.method == "POST":
            return cls(request.POST, request.FILES, **options)
        return cls(**options)

    def offer(self, name: str, rows: QuerySet[Any]) -> None:
        self.fields[name].queryset = rows  # type: ignore[attr-defined]

    def checked(self) -> dict[str, Any]:
        """The answers, for a caller that has no page to show the errors on."""
        if not self.is_valid():
            faults = (f"{name}: {messages[0]}" for name, messages in self.errors.items())
            raise InputError(" ".join(faults))
        return self.cleaned_data

    @property
    def submitted(self) -> list[tuple[str, str]]:
        """What was sent, for a review page to send again."""
        own = (name for name in self.data if name.partition("-")[0] in self.fields)
        sent = cast(QueryDict, self.data)
        return [(name, str(value)) for name in own for value in sent.getlist(name)]

    @property
    def answers(self) -> list[tuple[str, object]]:
        """What was entered, in the words of the form."""
        answers: list[tuple[str, object]] = []
        for field in self.visible_fields():
            # A form's `clean` may have gathered several fields into one.
            value = self.cleaned_data.get(field.name, field.value())
            if isinstance(field.field, forms.ChoiceField):
                sent, labels = (
                    field.value(),
                    {str(k): str(x) for k, x in field.field.widget.choices},
                )
                chosen = sent if isinstance(sent, list) else [sent]
                value = "\n".join(labels[each] for each in chosen if each in labels)
            if value:
                shown = "Yes" if value is True else getattr(field.field, "shown_as", value)
                shown = "Given" if field.widget_type == "password" else shown
                answers.append((str(field.label), shown))
        return answers


class Line(forms.CharField):
    """One line, safe to put in a mail's header or on a certificate."""

    def __init__(self, *, max_length: int = 100, **options: Any) -> None:
        super().__init__(max_length=max_length, **options)

    def to_python(self, value: object) -> str:
        try:
            return one_line(super().to_python(value) or "")
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class Encoding(Line):
    """Of a file that is not Unicode."""

    def __init__(self, label: str = "Encoding") -> None:
        hint = "Needed only if Vestige asks for it. For example: cp1252 or cp1250."
        super().__init__(label=label, help_text=hint, required=False)

    def to_python(self, value: object) -> str:
        try:
            return (named := super().to_python(value)) and canonical(named)
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


def one_line(text: str) -> str:
    line = " ".join(text.split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in line):
        raise InputError("It holds a control character. Type it again.")
    return unicodedata.normalize("NFC", line)


class Text(forms.CharField):
    def __init__(self, *, max_length: int = 4000, rows: int = 4, **options: Any) -> None:
        super().__init__(max_length=max_length, widget=forms.Textarea({"rows": rows}), **options)

    def to_python(self, value: object) -> str:
        return "\n".join((super().to_python(value) or "").splitlines())


class Day(forms.DateField):
    def __init__(self, **options: Any) -> None:
        # Anything but the ISO order could be read two ways.
        widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
        super().__init__(input_formats=["%Y-%m-%d"], widget=widget, **options)


class Choice(forms.ChoiceField):
    widget = forms.RadioSelect
    default_error_messages = {"required": "Choose one."}


class _SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class Photos(forms.FileField):
    widget = _SeveralFiles(attrs={"accept": "image/*"})

    def clean(self, data: Any, initial: Any = None) -> list[bytes]:
        files = [super(Photos, self).clean(file) for file in data or [None]]
        return [file.read() for file in files if file]


MOST_LINES = 200


class Lines(Text):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=100 * MOST_LINES, rows=3, required=False, **options)

    def clean(self, value: object) -> list[str]:
        text = super().clean("\n".join(value) if isinstance(value, list) else value)
        try:
            lines = list(dict.fromkeys(filter(None, map(one_line, text.split("\n")))))
        except InputError as error:
            raise forms.ValidationError(str(error)) from None
        if len(lines) > MOST_LINES:
            raise forms.ValidationError(f"Give at most {MOST_LINES} lines.")
        return lines


class Json(forms.Field):
    """A value that only the API takes, and has checked against `shape`."""

    def __init__(self, shape: object, help_text: str) -> None:
        super().__init__(required=False, help_text=help_text)
        self.shape = shape


@dataclass(frozen=True)
class Page:
    """With a `warning`, the step cannot be undone, so its answers are shown for review first.

    Success leads to `then`, or else `back`, with the message `done`.
    """

    title: str
    button: str
    intro: str = ""
    warning: str = ""
    is_grave: bool = True
    done: str = ""
    back: str = ""
    then: str = ""
    template: str = "form.html"
    layout: str = "base.html"
