"""Journal each change to a journalled table as it commits, whichever code made it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from vestige.ledger.actions import DEFERRED, Action
from vestige.ledger.models import Entry
from vestige.provenance.models import TABLES, Spelling
from vestige.recovery import journal
from vestige.registry.models import RegisteredModel

_is_paused = ContextVar("is_paused", default=False)

_WRITE = re.compile(r'(INSERT(?: OR IGNORE)? INTO|UPDATE|DELETE FROM) "?(\w+)')
_TABLES: dict[Callable[[], None], list[type[Model]]] = {
    # Spellings say nothing of any weights, and come with every enrolment.
    journal.record_ledger: [Entry, *(table for table in TABLES if table is not Spelling)],
    journal.record_systems: [*journal.SYSTEMS.values()],
    journal.record_models: [RegisteredModel, *(table for table, _ in journal.OF_A_MODEL.values())],
}
_RECORDERS = {table._meta.db_table: by for by, tables in _TABLES.items() for table in tables}
# A request's entries are journalled with the request, by `workflow.moves.changing`.
_URGENT = {action for action in Action if not action.wording} - DEFERRED


def watch(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.alias == DEFAULT_DB_ALIAS and _watched not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _watched)


@contextmanager
def paused() -> Iterator[None]:
    """While a database is filled from elsewhere, its rows are no news."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def _watched(
    execute: Callable[..., Any], sql: str, values: Any, many: bool, context: dict[str, Any]
) -> Any:
    result = execute(sql, values, many, context)
    write, connection = _WRITE.match(sql), context["connection"]
    if not write or (recorder := _RECORDERS.get(write[2])) is None or _is_paused.get():
        return result
    if write[2] == Entry._meta.db_table and (
        write[1] != "INSERT INTO" or _URGENT.isdisjoint(values)
    ):
        return result
    # A lone INSERT is not over until its key is fetched. The scheduler's turn finds that row.
    is_unfinished = "RETURNING" in sql and not connection.in_atomic_block
    if not is_unfinished and all(recorder is not due for _, due, _ in connection.run_on_commit):
        connection.on_commit(recorder)
    return result
