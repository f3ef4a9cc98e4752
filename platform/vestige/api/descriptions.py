"""What the OpenAPI document says of one operation."""

import inspect
from collections.abc import Callable
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import BaseModel

from vestige.api import idempotency, paging
from vestige.api.operations import Operation

SCHEME = "key"
_ERRORS = {
    400: "The call does not fit this document.",
    401: "There is no valid key.",
    403: "The key's scopes or its owner's role do not allow it.",
    404: "There is no such thing, or this key may not see it.",
    409: "It does not fit the present state.",
    415: "The body is not JSON.",
    422: "The values cannot be used. Nothing was changed.",
    429: "Too many calls. `Retry-After` gives the seconds to wait.",
}
_KEY = OpenApiParameter(
    idempotency.HEADER,
    {"type": "string", "pattern": idempotency.PATTERN},
    OpenApiParameter.HEADER,
    description="With the same key and body, the call is done once in seven days.",
)


def described(operation: Operation) -> Callable[[Any], Any]:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    scope = f"Scope: `{operation.scope}`." if operation.scope else "It needs no key."
    request: Any = operation.shapes.get("body")
    if operation.takes_bytes:
        request = {"application/octet-stream": OpenApiTypes.BINARY}
    elif request:
        request = {"application/json": request}
    return extend_schema(
        operation_id=operation.id,
        summary=summary,
        description=f"{description}\n\n{scope}".strip(),
        tags=[operation.routes.tag],
        exclude=not operation.routes.tag,
        auth=[{SCHEME: [operation.scope.value]}] if operation.scope else [{}],  # type: ignore[list-item]
        parameters=[
            *_parameters(operation.shapes.get("query")),
            *[_KEY] * operation.is_idempotent_by_key,
        ],
        request=request,
        responses=_successes(operation) | _errors(operation),
    )


def _parameters(query: type[BaseModel] | None) -> list[OpenApiParameter]:
    whole = query.model_json_schema() if query else {"properties": {}}
    parameters = []
    for name, schema in whole["properties"].items():
        # A query has no null: the parameter is left out instead.
        plain = schema.pop("anyOf", [{}])[0] | {k: v for k, v in schema.items() if v is not None}
        if reference := plain.pop("$ref", None):
            plain |= whole["$defs"][reference.rpartition("/")[2]]
        parameters.append(OpenApiParameter(name, plain, description=plain.pop("description", "")))
    return parameters


def _successes(operation: Operation) -> dict[Any, Any]:
    statuses = filter(None, [operation.status, operation.other_status])
    return dict(_success(operation.with_status(status), status) for status in statuses)


def _success(operation: Operation, status: int) -> tuple[Any, OpenApiResponse]:
    if (gives := operation.gives) is None:
        return status, OpenApiResponse(description="Done.")
    if isinstance(gives, str):
        return (status, gives), OpenApiResponse(OpenApiTypes.BINARY, "The file.")
    shape = paging.page_shape(gives) if operation.order else gives
    words = {200: "As it now stands.", 201: "Made.", 202: "Accepted."}
    return (status, "application/json"), OpenApiResponse(shape, words[status])


def _errors(operation: Operation) -> dict[Any, Any]:
    dialect = operation.routes.dialect
    statuses = {404, *([400, 401, 403, 409, 422, 429] if operation.scope else [])}
    statuses |= {415} if "body" in operation.shapes else set()
    return {
        (status, dialect.error_type): OpenApiResponse(dialect.error_shape, _ERRORS[status])
        for status in sorted(statuses)
    }
