"""Read a call's body and query. Its shape is checked here, and its sense by the pages' forms."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from django.http import HttpRequest
from pydantic import BaseModel, ConfigDict, ValidationError
from rest_framework.exceptions import UnsupportedMediaType

from unlearning.errors import InputError
from vestige.api.problems import Fault, InvalidFields, Malformed
from vestige.core.forms import Form

_Shape = TypeVar("_Shape", bound=BaseModel)
_MOST_FAULTS = 50


class Body(BaseModel):
    """An unknown field is refused: a misspelt `received` would start the clock on the wrong day."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    def as_form_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


def body_of(request: HttpRequest, shape: type[_Shape]) -> _Shape:
    media_type = (request.content_type or "").lower()
    if (content := request.body) and media_type != "application/json":
        raise UnsupportedMediaType(media_type, "Send 'Content-Type: application/json'.")
    try:
        # Windows writes JSON files with a byte-order mark, or in UTF-16.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise Malformed("The body is not UTF-8.") from None
    try:
        body = shape.model_validate_json(text or "{}")
    except ValidationError as error:
        raise _malformed(error) from None
    if "\\u0000" in text.replace("\\\\", ""):
        raise InputError("The body holds a NUL character.")
    return body


def query_of(request: HttpRequest, shape: type[_Shape]) -> _Shape:
    if any(len(values) > 1 for _, values in request.GET.lists()):
        raise Malformed("A parameter is given twice.")
    try:
        return shape.model_validate_strings(request.GET.dict(), strict=True)
    except ValidationError as error:
        raise _malformed(error) from None


def answers_of(form: Form, names: Mapping[str, str] | None = None) -> dict[str, Any]:
    """`names` gives the API's name for a field of the form, where the two differ."""
    if form.is_valid():
        return form.cleaned_data
    faults = [
        Fault(field=(names or {}).get(name, name).replace("__all__", ""), detail=str(message))
        for name, messages in form.errors.items()
        for message in messages
    ]
    raise InvalidFields(_summary(faults), faults)


def _malformed(error: ValidationError) -> Malformed:
    faults = [
        Fault(field=".".join(map(str, fault["loc"])), detail=f"{fault['msg']}.")
        for fault in error.errors(include_input=False)[:_MOST_FAULTS]
    ]
    return Malformed(_summary(faults), faults)


def _summary(faults: list[Fault]) -> str:
    first, more = faults[0], len(faults) - 1
    return f"{first.field}: " * bool(first.field) + first.detail + f" And {more} more." * bool(more)
