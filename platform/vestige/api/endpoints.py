"""Take a call through its checks, in an order that tells an outsider nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import URLPattern, path, reverse
from rest_framework import exceptions
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.views import APIView

from vestige.accounts.models import ApiKey, User
from vestige.api import idempotency, inputs, paging, site_keys, throttling
from vestige.api.descriptions import described
from vestige.api.operations import Call, Dialect, Operation, Resource
from vestige.api.problems import problem_of
from vestige.core import rate_limits
from vestige.workflow.access import api_keys


class Endpoint(APIView):
    """One path. `operations` has what each method does there."""

    operations: ClassVar[Mapping[str, Operation]] = {}
    dialect: ClassVar[Dialect] = Dialect()
    authentication_classes = permission_classes = ()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """Each route has one kind of answer, so no `Accept` header is refused."""

    def answer(self, request: Request, **values: Any) -> HttpResponseBase:
        operation = self.operations[str(request.method).lower().replace("head", "get")]
        call = Call(request._request, None, operation.status)
        if operation.scope:
            call.key = _key_of(request)
            throttling.count_call(call.key)
            call.require(operation.scope)
            site_keys.check_may_call(call.key, operation)
        else:
            rate_limits.count_call(request)
        if shape := operation.shapes.get("body"):
            values["body"] = inputs.body_of(call.request, shape)
        if shape := operation.shapes.get("query"):
            values["query"] = inputs.query_of(call.request, shape)
        key = request.headers.get(idempotency.HEADER)
        if key is None or not operation.is_idempotent_by_key:
            return self._written(operation, call, operation.handler(call, **values), values)

        def act() -> idempotency.Outcome:
            result = operation.handler(call, **values)
            return call.status, result

        sent = values["body"].model_dump_json() if "body" in values else ""
        outcome, is_replay = idempotency.once(call.user, key, f"{request.path} {sent}", act)
        call.status, result = outcome
        response = self._written(operation, call, result, values)
        response["Idempotent-Replayed"] = "true" if is_replay else "false"
        return response

    def handle_exception(self, exc: Exception) -> Any:
        response = self.dialect.refusal(problem_of(exc))
        if response.status_code == 401:
            response["WWW-Authenticate"] = "Bearer"
        if isinstance(exc, exceptions.Throttled):
            response["Retry-After"] = str(exc.wait)  # type: ignore[attr-defined]
        return response

    def _written(
        self, operation: Operation, call: Call, result: Any, values: Mapping[str, Any]
    ) -> HttpResponseBase:
        if isinstance(result, HttpResponseBase):
            return result
        operation = operation.with_status(call.status)
        if not isinstance(shape := operation.gives, type):
            empty = HttpResponse(status=call.status)
            del empty["Content-Type"]
            return empty
        if operation.order:
            rows, cursor = paging.page(result, operation.order, values["query"])
            shown = [operation.shown(row, call) for row in rows]
            return self.dialect.answer(
                paging.page_shape(shape)(results=shown, next_cursor=cursor), call.status
            )
        response = self.dialect.answer(operation.shown(result, call), call.status)
        is_made = operation.is_idempotent_by_key or call.status == 202
        if is_made and isinstance(result, Model) and issubclass(shape, Resource) and shape.route:
            response["Location"] = reverse(shape.route, args=[result.pk])
        return response


def _key_of(request: Request) -> ApiKey:
    with suppress(AuthenticationFailed):
        if found := KeyAuthentication().authenticate(request):
            key: ApiKey = found[1]
            return key
    rate_limits.count_call(request)
    raise exceptions.NotAuthenticated


def no_such_route(request: HttpRequest, dialect: Dialect, **path: str) -> HttpResponse:
    hint = "There is no such route. Those under /api/v1/ end in a slash; /api/v1/docs/ lists all."
    return dialect.refusal(problem_of(exceptions.NotFound(hint)))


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


class KeyAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiKey]:
        if (found := api_keys.find(key)) is None:
            raise AuthenticationFailed
        return found.user, found
