"""Every API error has one shape: RFC 9457's."""

from http import HTTPStatus
from typing import Any

from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from unlearning.errors import VestigeError
from vestige.errors import http_status


def as_problem(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, VestigeError):
        response: Response | None = Response({"detail": str(error)}, status=http_status(error))
    else:
        response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, ValidationError):
        response.data = {"detail": "Some fields are not valid.", "errors": response.data}
    status = HTTPStatus(response.status_code)
    response.data = {"title": status.phrase, "status": status.value, **response.data}
    response.content_type = "application/problem+json"
    return response
