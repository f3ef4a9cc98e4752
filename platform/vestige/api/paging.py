"""Pages by cursor: a signed place in a fixed order, so that no row is skipped or repeated."""

from functools import cache
from typing import Any

from django.core import signing
from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field, create_model

from vestige.api.inputs import Paged
from vestige.core.errors import InputError


@cache
def page_shape(item: type[BaseModel]) -> type[BaseModel]:
    return create_model(
        f"{item.__name__}Page",
        results=(list[item], ...),  # type: ignore[valid-type]
        next_cursor=(str | None, Field(description="Null on the last page.")),
    )


def page(rows: QuerySet[Any], order: str, asked: Paged) -> tuple[list[Any], str | None]:
    """`order` is a field that never changes, with a minus for the newest first."""
    field, sign = order.lstrip("-"), "-" * order.startswith("-")
    beyond, salt = "lt" if sign else "gt", f"cursor {rows.model._meta.label} {order}"
    if asked.cursor is not None:
        try:
            value, pk = signing.Signer(salt=salt).unsign_object(asked.cursor)
        except signing.BadSignature:
            raise InputError("That is not a cursor of this list.") from None
        is_later = Q(**{f"{field}__{beyond}": value}) | Q(**{f"pk__{beyond}": pk})
        rows = rows.filter(is_later, **{f"{field}__{beyond}e": value})
    found = list(rows.order_by(order, f"{sign}pk")[: asked.limit + 1])
    if len(found) <= asked.limit:
        return found, None
    last = found[asked.limit - 1]
    position = [str(getattr(last, field)), str(last.pk)]
    return found[: asked.limit], signing.Signer(salt=salt).sign_object(position)
