"""The JSON body that asks what a form asks."""

from functools import cache
from typing import Annotated, Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet, UUIDField
from pydantic import Field, create_model

from vestige.api import inputs
from vestige.api.inputs import Body
from vestige.core.forms import MOST_LINES, Form, Json, Lines
from vestige.intake.forms import UploadField


@cache
def body_for(form: type[Form], *lenient: str) -> type[Body]:
    """The lack of a `lenient` field is left to the form, which says more about it."""
    fields: dict[str, Any] = {
        name: _declared(field, name in lenient) for name, field in form.base_fields.items()
    }
    return create_model(form.__name__.removesuffix("Form"), __base__=Body, **fields)


def _declared(field: forms.Field, is_lenient: bool) -> tuple[object, object]:
    shape = _shape(field)
    words = ". ".join(str(each).rstrip(".") for each in (field.label, field.help_text) if each)
    if field.required and field.initial is None and not (is_lenient or shape is bool):
        return shape, Field(description=words)
    return shape if field.required and field.initial else shape | None, Field(
        default=field.initial, description=words
    )


def _shape(field: forms.Field) -> Any:
    match field:
        case Json():
            return field.shape
        case Lines():
            return Annotated[list[str], Field(max_length=MOST_LINES)]
        case forms.BooleanField():
            return bool
        case UploadField():
            return Annotated[UUID, Field(title="The id of an upload")]
        case forms.FloatField():
            return float
        case forms.IntegerField(min_value=int(least), max_value=int(largest)):
            return Annotated[int, Field(ge=least, le=largest), inputs.WHOLE]
        case forms.DateField():
            return inputs.Day
        case forms.ModelMultipleChoiceField():
            return list[UUID]
        case forms.ModelChoiceField(queryset=QuerySet() as rows):
            is_uuid = isinstance(rows.model._meta.pk, UUIDField)
            return UUID if is_uuid else Annotated[int, inputs.WHOLE]
        case forms.MultipleChoiceField():
            return list[str]
        case forms.ChoiceField():
            return Annotated[str, inputs.one_of(key for key, _ in field.widget.choices if key)]
        case forms.CharField(required=is_required, max_length=most):
            return Annotated[str, Field(min_length=int(is_required), max_length=most)]
    raise TypeError(f"The API has no shape for {field}.")
