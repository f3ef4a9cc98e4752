from collections.abc import Sequence
from typing import Any

from django.http.response import HttpResponseBase
from django.urls import URLPattern, path, re_path
from rest_framework.request import Request

from vestige.api import schema
from vestige.api.describing import described
from vestige.api.dispatching import Endpoint, no_such_route
from vestige.api.operations import Dialect, Operation
from vestige.api.resources import ROUTES
from vestige.opendsr import routes as opendsr

OPERATIONS = [
    operation
    for routes in (*ROUTES, opendsr.routes, opendsr.earlier_routes)
    for operation in routes.operations
]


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


urlpatterns = [
    *(
        _pattern([operation for operation in OPERATIONS if operation.path == each])
        for each in dict.fromkeys(operation.path for operation in OPERATIONS)
    ),
    path("api/v1/openapi.json", schema.document, name="openapi"),
    path("api/v1/docs/", schema.page, name="openapi-page"),
    re_path(r"^api/(?!v1/docs$)", no_such_route, {"dialect": Dialect()}, name="api.missing"),
    re_path(r"^v[12]/", no_such_route, {"dialect": opendsr.DIALECT}, name="api.missing_opendsr"),
]
