"""Claim a row, try its work, and wait longer after each failure.

A claim lapses, so work whose worker died is done twice, and never not at all.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from django.conf import settings
from django.db import connection
from django.db.models import Model, QuerySet
from django.utils import timezone

_Row = TypeVar("_Row", bound=Model)
_PEERS_AT_ONCE = 8


class LeaseLostError(Exception):
    """The work was stopped, or another worker has it."""


class Claim(Generic[_Row]):
    """A row is ours for as long as its `column` holds our `mark`."""

    def __init__(self, row: _Row, column: str, mark: object) -> None:
        self._row = type(row)._default_manager.filter(pk=row.pk)
        self._column, self._mark = column, mark

    @property
    def ours(self) -> QuerySet[_Row]:
        return self._row.filter(**{self._column: self._mark})

    def update(self, **fields: object) -> None:
        if not self.ours.update(**fields):
            raise LeaseLostError

    def hold(self, span: timedelta, **fields: object) -> None:
        """Where the mark is a time. Of those who read the same one, only the first can move it."""
        self.update(**{self._column: (until := timezone.now() + span)}, **fields)
        self._mark = until


@dataclass(frozen=True)
class Backoff:
    longest: timedelta
    first: timedelta = timedelta(seconds=2)
    factor: int = 3

    def after(self, tries: int) -> timedelta:
        growth: int = self.factor ** min(tries - 1, 12)
        return min(self.first * growth, self.longest)


def try_each(due: QuerySet[_Row], attempt: Callable[[_Row], object]) -> None:
    """For as long as one call may take. `attempt` ends a row's being due, or loses its lease."""
    stop, lost = time.monotonic() + settings.CALL_SECONDS, list[object]()
    while time.monotonic() < stop and (row := due.exclude(pk__in=lost).first()):
        try:
            attempt(row)
        except LeaseLostError:
            lost.append(row.pk)


def try_by_peer(due: QuerySet[_Row], peer: str, attempt: Callable[[_Row], object]) -> None:
    """Each value of the column `peer` gets a thread, so that a slow one holds up no other."""

    def serve(name: str) -> None:
        try:
            try_each(due.filter(**{peer: name}).order_by("next_try_at"), attempt)
        finally:
            connection.close()

    with ThreadPoolExecutor(_PEERS_AT_ONCE) as pool:
        list(pool.map(serve, due.values_list(peer, flat=True).distinct()))
