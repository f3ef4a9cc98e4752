"""Database rows as JSON, the same on SQLite and PostgreSQL, and bit for bit."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection
from django.db.models import Model, QuerySet

Row = dict[str, Any]
_APPS = (
    *("accounts", "mfa", "socialaccount", "organisation", "ledger", "gallery", "registry"),
    "provenance",
    *("cases", "notices", "jobs", "reviews", "certificates", "outbound", "events", "opendsr"),
)
# Sessions, unconfirmed forms, uploads and idempotency keys, which no backup needs.
_PASSING = ("sessions", "portal", "intake", "api")
_BATCH = 500


def our_models(apps: Apps, *, passing_too: bool = False) -> list[type[Model]]:
    labels = _APPS + _PASSING * passing_too
    return [model for model in apps.get_models() if model._meta.app_label in labels]


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads see one moment, and hold no writer up, as Django's transactions do on SQLite."""
    is_postgres = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if is_postgres else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("COMMIT")


def of(queryset: QuerySet[Any]) -> list[Row]:
    return list(queryset.order_by("pk").values())


def as_stored(queryset: QuerySet[Any]) -> list[Row]:
    """Past the ORM, for speed. Not for dates or JSON, which each database stores its own way."""
    with connection.cursor() as cursor:
        cursor.execute(*queryset.query.sql_with_params())
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def encoded(value: object) -> bytes:
    # Django's encoder drops microseconds, which the ledger's hashes cover.
    return json.dumps(value, default=str).encode()


def insert(model: type[Model], rows: Iterable[Mapping[str, Any]]) -> None:
    """`model` must be a migration's own copy, since its automatic dates are turned off."""
    for field in model._meta.concrete_fields:
        if hasattr(field, "auto_now"):
            field.auto_now = field.auto_now_add = False  # type: ignore[attr-defined]
    model._base_manager.bulk_create((model(**row) for row in rows), batch_size=_BATCH)


def put(model: type[Model], row: Mapping[str, Any]) -> None:
    """Add the row, or replace the one with its key. An earlier release's may have more columns."""
    columns = {field.attname for field in model._meta.concrete_fields}
    model(**{name: row[name] for name in columns & row.keys()}).save_base(raw=True)


def renumber(models: list[type[Model]]) -> None:
    """Make new rows take numbers after those that were put in."""
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
