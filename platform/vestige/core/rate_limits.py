"""Count calls across all processes, and limit those of somebody without a key or an account.

SQLite has one writer at a time, so there the counts have a file of their own: a read is counted
too, and must not wait for a writer.
"""

import hmac
import sqlite3
from contextlib import closing
from math import ceil

from django.conf import settings
from django.db import connection
from django.http import HttpRequest
from django.utils import timezone
from rest_framework.exceptions import Throttled

_FORMS_AN_HOUR = 30
_TABLE = """
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS call_counts (name text PRIMARY KEY, until bigint, calls bigint);
    CREATE INDEX IF NOT EXISTS call_counts_until ON call_counts (until);
"""
_FORGET = "DELETE FROM call_counts WHERE until <= %s"
_ADD = """
    INSERT INTO call_counts VALUES (%s, %s, %s) ON CONFLICT (name)
    DO UPDATE SET calls = call_counts.calls + excluded.calls RETURNING calls, until
"""


def count_form(request: HttpRequest) -> None:
    """Call it first, so that a form that is refused counts too."""
    if request.method == "POST":
        _count(request, _FORMS_AN_HOUR, seconds=3600)


def count_call(request: HttpRequest) -> None:
    _count(request, settings.CALLS_WITHOUT_KEY, seconds=60)


def _count(request: HttpRequest, limit: int, seconds: int) -> None:
    # The server has put in its place the address that a trusted proxy gave.
    address = f"{seconds} {request.META.get('REMOTE_ADDR')}"
    name = hmac.digest(settings.SECRET_KEY.encode(), address.encode(), "sha256").hex()
    take(name, 1, limit=limit, until=ceil(timezone.now().timestamp()) + seconds)


def take(name: str, wanted: int, *, limit: int, until: int) -> int:
    """As many of the wanted calls as the limit leaves. A count that begins now ends at `until`."""
    now, row = int(timezone.now().timestamp()), (name, until, wanted)
    add = _add_in_file if connection.vendor == "sqlite" else _add_in_database
    calls, until = add(now, row)
    if (left := limit - (calls - wanted)) <= 0:
        raise Throttled(wait=until - now)
    return min(wanted, left)


def _add_in_database(now: int, row: tuple[str, int, int]) -> tuple[int, int]:
    with connection.cursor() as cursor:
        cursor.execute(_FORGET, [now])
        cursor.execute(_ADD, row)
        calls, until = cursor.fetchone()
    return calls, until


def _add_in_file(now: int, row: tuple[str, int, int]) -> tuple[int, int]:
    path = settings.HOME.root / "calls.sqlite3"
    try:
        with closing(sqlite3.connect(path, timeout=30)) as counts, counts:
            counts.executescript(_TABLE)
            counts.execute(_FORGET.replace("%s", "?"), [now])
            ((calls, until),) = counts.execute(_ADD.replace("%s", "?"), row)
    except sqlite3.DatabaseError as error:
        # It never waits for the disk, so a power cut can damage it.
        if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        path.unlink(missing_ok=True)
        return _add_in_file(now, row)
    return calls, until
