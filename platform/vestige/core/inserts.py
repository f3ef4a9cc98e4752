"""Insert rows with a statement that is built once, for the few that intake waits on."""

from functools import cache

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model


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


@cache
def _statement(table: str, columns: tuple[str, ...], count: int) -> str:
    names, row = '", "'.join(columns), f"({', '.join(['%s'] * len(columns))})"
    return (
        f'INSERT INTO {table} ("{names}") VALUES {", ".join([row] * count)} ON CONFLICT DO NOTHING'
    )
