"""Insert rows past the ORM: the few that intake waits on, and the very many of a long list."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

from vestige.core.batches import batches

_ROWS_A_STATEMENT = 200


def insert(*rows: Model) -> bool:
    """False if a unique constraint kept any out, which leaves the transaction usable.

    The rows are of one model, and have their primary keys. No signal is sent.
    """
    connection, fields = connections[DEFAULT_DB_ALIAS], rows[0]._meta.concrete_fields
    values = [
        field.get_db_prep_save(field.pre_save(row, add=True), connection)
        for row in rows
        for field in fields
    ]
    with connection.cursor() as cursor:
        cursor.execute(
            _statement(rows[0]._meta.db_table, tuple(f.column for f in fields), len(rows)), values
        )
        is_whole = bool(cursor.rowcount == len(rows))
    for row in rows:
        row._state.adding, row._state.db = not is_whole, DEFAULT_DB_ALIAS
    return is_whole


def insert_columns(model: type[Model], **columns: Sequence[Any]) -> None:
    """The values are as the database takes them. A row that is there already is left as it is."""
    connection, table = connections[DEFAULT_DB_ALIAS], model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for some in batches(zip(*columns.values(), strict=True), _ROWS_A_STATEMENT):
                cursor.execute(_statement(table, tuple(columns), len(some)), list(chain(*some)))
            return
        kinds = {field.column: field.db_type(connection) for field in model._meta.concrete_fields}
        names, arrays = '", "'.join(columns), ", ".join(f"%s::{kinds[name]}[]" for name in columns)
        statement = f'INSERT INTO {table} ("{names}") SELECT * FROM unnest({arrays})'
        cursor.execute(f"{statement} ON CONFLICT DO NOTHING", list(map(list, columns.values())))


@cache
def _statement(table: str, columns: tuple[str, ...], count: int) -> str:
    names, row = '", "'.join(columns), f"({', '.join(['%s'] * len(columns))})"
    return (
        f'INSERT INTO {table} ("{names}") VALUES {", ".join([row] * count)} ON CONFLICT DO NOTHING'
    )
