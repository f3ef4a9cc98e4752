"""Every error has one shape: RFC 9457's."""

import logging
from collections.abc import Sequence
from http import HTTPStatus

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import OperationalError
from django.http import Http404
from pydantic import BaseModel, Field
from rest_framework.exceptions import APIException

from vestige.core.errors import ErasedError, InputError, VestigeError, http_status

logger = logging.getLogger(__name__)
CODES = {
    400: "malformed",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    415: "unsupported_media_type",
    422: "unusable",
    429: "rate_limited",
    500: "server_error",
    503: "unavailable",
}
# One sentence for a missing, a wrong, an expired and a revoked key.
_NO_KEY = "Send a valid API key, as 'Authorization: Bearer KEY'."


class Fault(BaseModel):
    field: str = Field(description="Its path, as in `photos.0.content`.")
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description=f"One of {', '.join(CODES.values())}; or erased, with 409.")
    detail: str
    errors: list[Fault] = []


class InvalidFields(InputError):  # noqa: N818
    """They have the right shape, and cannot be used."""

    def __init__(self, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.faults = list(faults)


class Malformed(InvalidFields):
    """The call does not fit the OpenAPI document."""


def problem_of(error: Exception) -> Problem:
    status, detail = _status_and_detail(error)
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code="erased" if isinstance(error, ErasedError) else CODES.get(status, CODES[400]),
        detail=detail,
        errors=error.faults if isinstance(error, InvalidFields) else [],
    )


def _status_and_detail(error: Exception) -> tuple[int, str]:
    match error:
        case Malformed():
            return 400, str(error)
        case VestigeError():
            return http_status(error), str(error)
        case APIException():
            return error.status_code, _NO_KEY if error.status_code == 401 else str(error.detail)
        case Http404():
            return 404, "There is no such thing, or this key may not see it."
        case RequestDataTooBig() | TooManyFieldsSent():
            return 413, "The call is too large. Send a large file as an upload."
    logger.error("A call failed.", exc_info=error)
    if isinstance(error, OperationalError):
        return 503, "The database cannot be reached. Try again, with the same idempotency key."
    return 500, "An unexpected error. The server's log has the details."
