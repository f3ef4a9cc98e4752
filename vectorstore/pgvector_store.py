"""PostgreSQL with pgvector."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count as count_from
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from pgvector import Vector
from pgvector.psycopg import register_vector

from vectorstore.base import Entry, Neighbour, ScrubError, VectorStore, check_name, check_vectors
from vectorstore.residue import CHUNK_BYTES, holds_any

_SCHEMA = """
    SELECT pg_advisory_xact_lock(hashtext('vestige_vectors'));
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS vestige_vectors (
        collection text NOT NULL,
        person text COLLATE "C" NOT NULL,
        kind text COLLATE "C" NOT NULL,
        item text COLLATE "C" NOT NULL,
        embedding vector NOT NULL,
        PRIMARY KEY (collection, person, kind, item)
    );
    -- ANALYZE would otherwise copy sample vectors into pg_statistic.
    ALTER TABLE vestige_vectors ALTER embedding SET STATISTICS 0;
"""

# The table, its TOAST table, their 1 GB continuation files, and the write-ahead log.
_FILES = """
    WITH relation AS (
        SELECT pg_relation_filepath(id) AS path
        FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) AS id
        WHERE oid = 'vestige_vectors'::regclass
    ), folder AS (SELECT DISTINCT regexp_replace(path, '/[^/]+$', '') AS path FROM relation)
    SELECT folder.path || '/' || name FROM folder, pg_ls_dir(folder.path) AS name
    WHERE folder.path || '/' || split_part(name, '.', 1) IN (SELECT path FROM relation)
    UNION ALL SELECT 'pg_wal/' || name FROM pg_ls_waldir()
"""


class PgVectorStore(VectorStore):
    """Scrubbing takes a superuser's rights and a server started with `wal_recycle=off`."""

    def __init__(self, url: str) -> None:
        self._url = url
        with psycopg.connect(url) as connection:
            if connection.execute("SELECT to_regclass('vestige_vectors')").fetchone() == (None,):
                connection.execute(_SCHEMA)

    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        with self._connect() as connection, connection.transaction():
            held = connection.execute(
                "SELECT vector_dims(embedding) FROM vestige_vectors WHERE collection = %s LIMIT 1",
                [check_name(collection)],
            ).fetchone()
            # Checked here because a failed INSERT writes the vector into the server's log.
            check_vectors(entries, held[0] if held else None)
            connection.cursor().executemany(
                "INSERT INTO vestige_vectors VALUES (%s, %s, %s, %s, %b) "
                "ON CONFLICT (collection, person, kind, item) "
                "DO UPDATE SET embedding = excluded.embedding",
                [(collection, *entry.key, Vector(entry.vector)) for entry in entries],
            )

    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        with self._connect() as connection:
            rows = connection.execute(
                "SELECT person, kind, item, embedding FROM vestige_vectors "
                "WHERE collection = %(collection)s "
                "AND (%(kind)s::text IS NULL OR kind = %(kind)s) "
                "AND (%(people)s::text[] IS NULL OR person = ANY(%(people)s)) "
                "ORDER BY person, kind, item",
                {
                    "collection": check_name(collection),
                    "kind": kind,
                    "people": None if people is None else list(people),
                },
                binary=True,
            ).fetchall()
        return [Entry(row[0], row[1], row[2], row[3].to_numpy().astype(np.float32)) for row in rows]

    def nearest(
        self, collection: str, kind: str, vector: NDArray[np.float32], count: int
    ) -> list[Neighbour]:
        with self._connect() as connection:
            rows = connection.execute(
                "SELECT person, embedding <=> %b AS distance FROM vestige_vectors "
                "WHERE collection = %s AND kind = %s ORDER BY distance LIMIT %s",
                [Vector(vector), check_name(collection), kind, count],
            ).fetchall()
        return [Neighbour(person, 1 - distance) for person, distance in rows]

    def remove(self, collection: str, person: str) -> None:
        with self._connect() as connection:
            connection.execute(
                "DELETE FROM vestige_vectors WHERE collection = %s AND person = %s",
                [check_name(collection), person],
            )

    def drop(self, collection: str) -> None:
        with self._connect() as connection:
            connection.execute(
                "DELETE FROM vestige_vectors WHERE collection = %s", [check_name(collection)]
            )

    def collections(self) -> list[str]:
        with self._connect() as connection:
            rows = connection.execute("SELECT DISTINCT collection FROM vestige_vectors").fetchall()
        return sorted(name for (name,) in rows)

    def scrub(self) -> None:
        with self._privileged("scrub") as connection:
            connection.execute("SET lock_timeout = '30s'")
            connection.execute("VACUUM FULL vestige_vectors")
            connection.execute("SELECT pg_switch_wal()")
            connection.execute("CHECKPOINT")

    def files_holding(self, needles: Collection[bytes]) -> list[str]:
        # The files come to us: needles sent to the server could end up in its log.
        with self._privileged("search") as connection:
            connection.execute("CHECKPOINT")
            paths = [path for (path,) in connection.execute(_FILES).fetchall()]
            return [path for path in paths if holds_any(_chunks(connection, path), needles)]

    @contextmanager
    def _connect(self) -> Iterator[psycopg.Connection[Any]]:
        with psycopg.connect(self._url, autocommit=True) as connection:
            register_vector(connection)
            yield connection

    @contextmanager
    def _privileged(self, action: str) -> Iterator[psycopg.Connection[Any]]:
        try:
            with self._connect() as connection:
                yield connection
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.LockNotAvailable) as error:
            raise ScrubError(
                f"PostgreSQL would not let us {action} its files: {error.diag.message_primary}."
            ) from error


def _chunks(connection: psycopg.Connection[Any], path: str) -> Iterator[bytes]:
    for offset in count_from(0, CHUNK_BYTES):
        row = connection.execute(
            "SELECT pg_read_binary_file(%s, %s, %s, true)", [path, offset, CHUNK_BYTES], binary=True
        ).fetchone()
        if not row or not row[0]:
            return
        yield row[0]
