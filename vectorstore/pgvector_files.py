"""The server's own files: getting deleted vectors out of its log, and looking for them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

import psycopg
from psycopg import Connection

from vectorstore.base import ScrubError
from vectorstore.residue import CHUNK_BYTES, Hits, Needles

# The database in every tablespace, and the write-ahead log. Left out are the files of tables whose
# columns cannot take the bytes of a photo or a vector. A dropped column may have been of any type.
_FILES = """
    WITH plain AS (
        SELECT oid, reltoastrelid FROM pg_class AS own WHERE relkind = 'r' AND NOT EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = own.oid AND attnum > 0 AND atttypid <> ALL (
                '{bool, int2, int4, int8, float8, date, timestamptz, uuid, varchar, text, jsonb}'
                ::regtype[]
            )
        ) AND relnamespace <> 'pg_catalog'::regnamespace
    ), heap AS (
        SELECT oid FROM plain UNION SELECT reltoastrelid FROM plain
    ), spared AS (
        SELECT pg_relation_filepath(oid) AS path FROM heap
        UNION SELECT pg_relation_filepath(indexrelid) FROM pg_index JOIN heap ON oid = indrelid
    ), folder AS (
        SELECT DISTINCT regexp_replace(pg_relation_filepath(oid), '/[^/]+$', '') AS path
        FROM pg_class WHERE relkind IN ('r', 'i', 't') AND NOT relisshared
    )
    SELECT path || '/' || name FROM folder, pg_ls_dir(path) AS name
    WHERE path || '/' || regexp_replace(name, '(_fsm|_vm)?([.][0-9]+)?$', '')
        NOT IN (SELECT path FROM spared WHERE path IS NOT NULL)
    UNION ALL SELECT 'pg_wal/' || name FROM pg_ls_waldir()
"""
_LOGS = "SELECT current_setting('log_directory') || '/' || name FROM pg_ls_logdir()"
_UNTIL_GRANTED = (
    "That lasts until its administrator grants the rights in docs/operating.md, "
    "or VESTIGE_HOSTED_DATABASE_DAYS declares it hosted."
)


@contextmanager
def refusals(action: str) -> Iterator[None]:
    try:
        yield
    except psycopg.errors.InsufficientPrivilege as error:
        raise ScrubError(
            f"PostgreSQL would not let us {action}: {error.diag.message_primary}. {_UNTIL_GRANTED}"
        ) from None
    except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
        raise ScrubError(
            f"PostgreSQL cannot {action} until a long transaction on the vectors has ended."
        ) from None


def retire_log(connection: Connection[Any], *, if_allowed: bool) -> None:
    refused = [psycopg.errors.InsufficientPrivilege] * if_allowed
    for statement in ("SELECT pg_switch_wal()", "CHECKPOINT"):
        with (
            refusals("clear its write-ahead log, where deleted vectors remain"),
            suppress(*refused),
        ):
            connection.execute(statement)


def copies_elsewhere(connection: Connection[Any]) -> bool:
    """Whether the log is archived or streamed, to where we can neither scrub nor search."""
    query = """
        SELECT current_setting('archive_mode') <> 'off'
            OR EXISTS (SELECT FROM pg_stat_replication)
            OR EXISTS (SELECT FROM pg_replication_slots)
    """
    return connection.execute(query).fetchone() == (True,)


def files_holding(connection: Connection[Any], needles: Needles) -> Hits:
    # The files come to us: needles sent to the server could end up in its log.
    with refusals("search its files, where deleted vectors may remain"):
        connection.execute("CHECKPOINT")
        paths = connection.execute(_FILES).fetchall()
        if connection.execute("SHOW logging_collector").fetchone() == ("on",):
            paths += connection.execute(_LOGS).fetchall()
        hits = {path: needles.found_in(_chunks(connection, path)) for (path,) in paths}
    return {path: found for path, found in hits.items() if found}


def _chunks(connection: Connection[Any], path: str) -> Iterator[bytes]:
    for offset in count(0, CHUNK_BYTES):
        row = connection.execute(
            "SELECT pg_read_binary_file(%s, %s, %s, true)", [path, offset, CHUNK_BYTES], binary=True
        ).fetchone()
        chunk = row and row[0]
        if chunk:
            yield chunk
        if not chunk or len(chunk) < CHUNK_BYTES:
            return
