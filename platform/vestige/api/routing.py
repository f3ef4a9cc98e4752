from collections.abc import Sequence
from typing import Any

from django.http.response import HttpResponseBase
from django.urls import URLPattern, path
from rest_framework.request import Request

from vestige.api.descriptions import described
from vestige.api.endpoints import Endpoint
from vestige.api.operations import Operation


def _pattern(operations: Sequence[Operation]) -> URLPattern:
    """It is named after its first operation."""

    def method(operation: Operation) -> Any:
        def answer(self: Endpoint, request: Request, **values: Any) -> HttpResponseBase:
            return self.answer(request, **values)

        return described(operation)(answer)

    first, by_method = operations[0], {operation.method: operation for operation in operations}
    attributes = {
        "operations": by_method,
        "dialect": first.routes.dialect,
        "http_method_names": [*by_method, *["head"] * ("get" in by_method)],
        **{name: method(operation) for name, operation in by_method.items()},
    }
    view: type[Endpoint] = type(first.id, (Endpoint,), attributes)
    name = f"api.{first.id}{'' if first.routes.tag else '_v1'}"
    return path(first.path, view.as_view(), name=name)


def patterns(operations: Sequence[Operation]) -> list[URLPattern]:
    paths = dict.fromkeys(operation.path for operation in operations)
    return [_pattern([each for each in operations if each.path == one]) for one in paths]
