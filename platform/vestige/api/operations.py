"""An operation is one typed function. Its route, checks and OpenAPI entry all come from that."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from pydantic import BaseModel, ConfigDict

from vestige.accounts.models import ApiKey, Scope, User
from vestige.api.problems import Problem
from vestige.core.errors import NotAllowedError

_Handler = TypeVar("_Handler", bound=Callable[..., object])


@dataclass
class Call:
    """A handler may change `status` to another of its operation's."""

    request: HttpRequest
    key: ApiKey | None
    status: int

    @property
    def user(self) -> User:
        assert self.key is not None
        return self.key.user

    def may(self, scope: Scope) -> bool:
        return self.key is not None and self.key.allows(scope)

    def require(self, scope: Scope) -> None:
        if not self.may(scope):
            raise NotAllowedError(f"This needs a key with the scope '{scope}'.")


class Resource(BaseModel):
    """A row as the API shows it. Fields that `extras` does not give are the row's own."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)
    # The name of the route that reads one, if there is any.
    route: ClassVar[str] = ""

    @classmethod
    def of(cls, row: Any, call: Call) -> Self:
        extras = cls.extras(row, call)
        own = {name: getattr(row, name) for name in cls.model_fields if name not in extras}
        return cls.model_validate(own | extras)

    @classmethod
    def extras(cls, row: Any, call: Call) -> dict[str, object]:
        return {}


class Dialect:
    """How answers and errors are written."""

    error_shape: type[BaseModel] = Problem
    error_type = "application/problem+json"

    def answer(self, content: BaseModel, status: int) -> HttpResponseBase:
        return HttpResponse(content.model_dump_json(), "application/json", status)

    def refusal(self, problem: Problem) -> HttpResponse:
        return HttpResponse(problem.model_dump_json(), self.error_type, problem.status)


@dataclass(frozen=True)
class Operation:
    """The handler takes the call, the path's values, and a typed `body` or `query` if it has one.

    It returns a row for the `Resource` that it `gives`, that shape itself, or the response for a
    media type. With an `order` it returns a query set, which is paged.
    """

    handler: Callable[..., Any]
    routes: "Routes"
    method: str
    path: str
    scope: Scope | None
    gives: type[BaseModel] | str | None = None
    status: int = 200
    other_status: int | None = None
    # What it gives with the other status, if that differs.
    other_gives: type[BaseModel] | None = None
    order: str = ""
    takes_bytes: bool = False
    # Whether a POST takes an idempotency key. One that only reads needs none.
    has_key: bool = True
    name: str = ""

    @property
    def id(self) -> str:
        return self.name or self.handler.__name__

    @property
    def is_idempotent_by_key(self) -> bool:
        return self.method == "post" and self.has_key

    @cached_property
    def shapes(self) -> dict[str, type[BaseModel]]:
        parameters = inspect.signature(self.handler).parameters
        return {n: parameters[n].annotation for n in ("body", "query") if n in parameters}

    def with_status(self, status: int) -> Self:
        """As it is when it answers with that."""
        is_other = self.other_gives and status == self.other_status
        return replace(self, status=status, gives=self.other_gives) if is_other else self

    def shown(self, result: object, call: Call) -> BaseModel:
        if isinstance(result, Model):
            assert isinstance(self.gives, type) and issubclass(self.gives, Resource)  # noqa: PT018
            return self.gives.of(result, call)
        assert isinstance(result, BaseModel)
        return result


@dataclass(eq=False)
class Routes:
    """Without a `tag`, they are left out of the OpenAPI document."""

    tag: str
    prefix: str = "api/v1/"
    dialect: Dialect = field(default_factory=Dialect)
    operations: list[Operation] = field(default_factory=list)

    def _add(
        self, method: str, path: str, scope: Scope | None, **options: Any
    ) -> Callable[[_Handler], _Handler]:
        """Anybody may call an operation that has no scope."""
        options.setdefault("status", 200 if options.get("gives") else 204)

        def register(handler: _Handler) -> _Handler:
            full_path = f"{self.prefix}{path}"
            self.operations.append(Operation(handler, self, method, full_path, scope, **options))
            return handler

        return register

    def get(self, path: str, scope: Scope | None, **options: Any) -> Callable[[_Handler], _Handler]:
        return self._add("get", path, scope, **options)

    def post(
        self, path: str, scope: Scope | None, **options: Any
    ) -> Callable[[_Handler], _Handler]:
        return self._add("post", path, scope, **options)

    def put(self, path: str, scope: Scope | None, **options: Any) -> Callable[[_Handler], _Handler]:
        return self._add("put", path, scope, **options)

    def delete(
        self, path: str, scope: Scope | None, **options: Any
    ) -> Callable[[_Handler], _Handler]:
        return self._add("delete", path, scope, **options)
