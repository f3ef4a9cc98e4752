"""Types for fields, which take exactly what their JSON Schema says."""

import base64
import binascii
import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator, Field, GetPydanticSchema
from pydantic_core import core_schema

from unlearning.errors import InputError
from vestige.gallery.identifiers import MAX_LENGTH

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
