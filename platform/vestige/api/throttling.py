"""Limit a key's calls in each minute, across all processes, and note when it was last used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from django.db import OperationalError, connection
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import ApiKey
from vestige.core import rate_limits

# A process takes this share of the allowance at a time, so that few calls write anything.
_SHARES = 100
_in_hand: dict[str, tuple[datetime, int]] = {}
# Uses that the database was too busy to take. The next call with any key tries again.
_unnoted: dict[str, datetime] = {}
_lock = threading.Lock()


def count_call(key: ApiKey) -> None:
    minute = timezone.now().replace(second=0, microsecond=0)
    if key.used_at is None or key.used_at < minute:
        _unnoted[key.sha256] = minute
    if _unnoted:
        _note_uses()
    with _lock:
        since, left = _in_hand.get(key.sha256, (minute, 0))
        if since == minute and left:
            _in_hand[key.sha256] = minute, left - 1
            return
    limit, until = key.calls_a_minute, int(minute.timestamp()) + 60
    share = rate_limits.take(key.sha256, max(1, limit // _SHARES), limit=limit, until=until)
    with _lock:
        since, left = _in_hand.get(key.sha256, (minute, 0))
        _in_hand[key.sha256] = minute, share - 1 + (left if since == minute else 0)


def _note_uses() -> None:
    with _unless_busy():
        for sha256, minute in _unnoted.copy().items():
            is_earlier = Q(used_at=None) | Q(used_at__lt=minute)
            ApiKey.objects.filter(is_earlier, sha256=sha256).update(used_at=minute)
            _unnoted.pop(sha256, None)


@contextmanager
def _unless_busy() -> Iterator[None]:
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        (patience,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 0")
        try:
            with suppress(OperationalError):
                yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {patience}")
