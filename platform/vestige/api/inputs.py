"""Read a call's body and query. Its shape is checked here, and its sense by the pages' forms."""

import base64
import binascii
import json
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Annotated, Any, TypeVar

from django.http import HttpRequest
from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
)
from pydantic_core import core_schema
from rest_framework.exceptions import UnsupportedMediaType

from vestige.api.problems import Fault, InvalidFields, Malformed
from vestige.core.errors import InputError
from vestige.core.forms import Form
from vestige.gallery.identifiers import MAX_LENGTH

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


MOST = 200


class Paged(Query):
    cursor: str | None = Field(default=None, description="The last page's `next_cursor`.")
    limit: int = Field(default=50, ge=1, le=MOST)


_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"


def _day(value: object) -> date:
    """pydantic alone would also read a string of digits, as seconds since 1970."""
    if not (isinstance(value, str) and re.fullmatch(_DAY, value)):
        raise ValueError("write the date as YYYY-MM-DD")
    return date.fromisoformat(value)


def _moment(value: object) -> datetime:
    if not (isinstance(value, str) and re.match(f"{_DAY}[Tt]", value)):
        raise ValueError("write the time as in RFC 3339")
    return datetime.fromisoformat(value.upper())


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Day = Annotated[date, BeforeValidator(_day)]
Moment = Annotated[AwareDatetime, BeforeValidator(_moment)]
# In JSON, 3.0 is a whole number. It goes after any limits, which would else leave the schema.
WHOLE = BeforeValidator(_whole)
Identifier = Annotated[str, Field(min_length=1, max_length=MAX_LENGTH, examples=["member-0042"])]
Base64 = Annotated[
    str,
    Field(
        min_length=1,
        description="The file in base64. A call holds at most 11 MB.",
        json_schema_extra={"contentEncoding": "base64"},
    ),
]


def decoded(text: str, what: str) -> bytes:
    """Also with line breaks, in the URL-safe alphabet, without padding, or as a data URL."""
    plain = "".join(text.rpartition(";base64,")[2].split()).rstrip("=")
    try:
        return base64.b64decode(plain + "=" * (-len(plain) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise InputError(f"{what} is not in base64.") from None


def one_of(values: Iterable[object]) -> GetPydanticSchema:
    """For a set of choices whose own class has a name that others have too, such as `State`."""
    allowed = [str(value) for value in values]
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(allowed))
