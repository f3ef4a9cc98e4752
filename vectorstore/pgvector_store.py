"""PostgreSQL with pgvector."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import psycopg
from numpy.typing import NDArray
from pgvector import Vector
from pgvector.psycopg import register_vector
from psycopg.rows import class_row
from psycopg.sql import SQL, Literal

from vectorstore import pgvector_files
from vectorstore.base import (
    INDEXED_FROM,
    Entry,
    Neighbour,
    ScrubError,
    Sieve,
    VectorStore,
    check_name,
    check_vectors,
)
from vectorstore.file_search import Search
from vectorstore.pgvector_tables import MOST_INDEXED_DIMENSION, SCHEMA, Tables, part_of
from vectorstore.residue import Hits

_LOCK_TIMEOUT = "10s"
# How many candidates each table's graph keeps in view, and the most that pgvector allows.
_BREADTH, _MOST_BREADTH = 48, 1000
_PUT = SQL(
    "INSERT INTO {} VALUES (%s, %s, %s, %b) "
    "ON CONFLICT (person, kind, item) DO UPDATE SET embedding = excluded.embedding"
)
_ROWS = "SELECT person, item, embedding <=> %(vector)b FROM {table} WHERE kind = {kind}"
# The index serves the second alone, since it is on the halved vectors.
_EXACT, _APPROXIMATE = SQL(_ROWS), SQL(_ROWS + " ORDER BY {theirs} <=> {ours} LIMIT {count}")
# Far quicker than a row for each vector. No text can hold a zero byte.
_IN_ONE_ROW = SQL(r"""
    SELECT string_agg(vector_send(embedding), ''),
        string_agg(textsend(person) || '\x00'::bytea || textsend(item), '\x00'::bytea)
    FROM {table} WHERE kind = %(kind)s
""")


class PgVectorStore(VectorStore):
    """For one thread at a time. Scrubbing takes the rights and settings in docs/operating.md.

    On a server that `is_hosted`, it does what an ordinary owner of the tables may.
    """

    def __init__(self, url: str, *, is_hosted: bool = False) -> None:
        self._is_hosted = is_hosted
        self._connection = connection = psycopg.connect(url, autocommit=True)
        if connection.execute("SELECT to_regclass('vestige_collections')").fetchone() == (None,):
            connection.execute(SCHEMA)
        register_vector(connection)

    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        vectors = [entry.vector for entry in entries]
        tables = self._tables(collection)
        # Checked here because a failed INSERT writes the vector into the server's log.
        check_vectors(vectors, tables.dimension if tables else vectors[0].size)
        tables = tables or self._created(collection, vectors[0].size)
        in_order = sorted(entries, key=lambda entry: part_of(entry.person))
        with self._connection.transaction():
            for part, theirs in groupby(in_order, key=lambda entry: part_of(entry.person)):
                rows = ((*entry.key, Vector(entry.vector)) for entry in theirs)
                self._connection.cursor().executemany(_PUT.format(tables[part]), rows)

    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        if not (tables := self._tables(collection)):
            return []
        among = SQL("" if people is None else "AND person = ANY(%(people)s)")
        query = tables.united(
            SQL("SELECT * FROM {table} WHERE kind = coalesce(%(kind)s, kind) {among}"), among=among
        )
        values = {"kind": kind, "people": list(people or ())}
        rows = self._connection.execute(SQL("{}").format(query), values, binary=True)
        entries = (Entry(r[0], r[1], r[2], r[3].to_numpy().astype(np.float32)) for r in rows)
        return sorted(entries, key=lambda entry: entry.key)

    def nearest(
        self,
        collection: str,
        kind: str,
        vector: NDArray[np.float32],
        count: int,
        *,
        exact: bool = True,
    ) -> list[Neighbour]:
        if not (tables := self._tables(collection)) or count < 1:
            return []
        check_vectors([vector], tables.dimension)
        if not exact and kind in tables.indexed_kinds and count <= _MOST_BREADTH:
            with self._connection.transaction():
                self._connection.execute(
                    SQL(
                        "SET LOCAL hnsw.ef_search = {}; SET LOCAL enable_sort = off; "
                        "SET LOCAL jit = off; SET LOCAL hnsw.iterative_scan = relaxed_order"
                    ).format(max(_BREADTH, count))
                )
                found = self._search(tables, _APPROXIMATE, kind, vector, count)
            if len(found) == count:
                return found
        return self._search(tables, _EXACT, kind, vector, count)

    def sift(self, collection: str, kind: str, sieve: Sieve) -> list[tuple[str, str]]:
        if not (tables := self._tables(collection)):
            return []
        query, picked = SQL("{}").format(tables.united(_IN_ONE_ROW)), []
        for vectors, names in self._connection.execute(query, {"kind": kind}, binary=True):
            # Each vector is sent after four bytes that give its length.
            rows = np.frombuffer(vectors or b"", ">f4").reshape(-1, 1 + tables.dimension)[:, 1:]
            if chosen := sieve(rows.astype(np.float32)):
                named = names.split(b"\0")
                picked += [(named[2 * n].decode(), named[2 * n + 1].decode()) for n in chosen]
        return picked

    def prepare(self, collection: str, kind: str) -> None:
        with self._alone(), self._connection.transaction():
            tables = self._tables(collection)
            if (
                not tables
                or kind in tables.indexed_kinds
                or tables.dimension > MOST_INDEXED_DIMENSION
            ):
                return
            if self.count(collection, kind) >= INDEXED_FROM:
                for table in tables.every:
                    tables.index(self._connection, table, kind)
                    self._connection.execute(SQL("ANALYZE {}").format(table))
                self._connection.execute(
                    "UPDATE vestige_collections "
                    "SET indexed_kinds = array_append(indexed_kinds, %s) WHERE id = %s",
                    [kind, tables.id],
                )

    def count(self, collection: str, kind: str) -> int:
        if not (tables := self._tables(collection)):
            return 0
        query = tables.united(SQL("SELECT count(*) FROM {table} WHERE kind = %(kind)s"))
        rows = self._connection.execute(SQL("{}").format(query), {"kind": kind})
        return sum(held for (held,) in rows)

    def people(self, collection: str, most: int | None = None) -> list[str]:
        if not (tables := self._tables(collection)):
            return []
        each = SQL("SELECT DISTINCT person FROM {table} ORDER BY person LIMIT %(most)s")
        rows = self._connection.execute(SQL("{}").format(tables.united(each)), {"most": most})
        return sorted(person for (person,) in rows)[:most]

    def remove(self, collection: str, person: str) -> None:
        if not (tables := self._tables(collection)):
            return
        part = part_of(person)
        with self._connection.transaction():
            delete = SQL("DELETE FROM {} WHERE person = %s").format(tables[part])
            self._connection.execute(delete, [person])
            # Even if no row went: an insert that was rolled back leaves its bytes too.
            self._connection.execute(
                "UPDATE vestige_collections SET unscrubbed_parts = "
                "array_append(array_remove(unscrubbed_parts, %(part)s), %(part)s) "
                "WHERE id = %(id)s",
                {"part": part, "id": tables.id},
            )

    def replace(self, collection: str, person: str, entries: Sequence[Entry]) -> None:
        with self._connection.transaction():
            self.remove(collection, person)
            self.put(collection, entries)

    def drop(self, collection: str) -> None:
        with self._alone(), self._connection.transaction():
            if tables := self._tables(collection):
                self._connection.execute(SQL("DROP TABLE {}").format(SQL(", ").join(tables.every)))
                self._connection.execute(
                    "DELETE FROM vestige_collections WHERE id = %s", [tables.id]
                )

    def collections(self) -> list[str]:
        rows = self._connection.execute("SELECT name FROM vestige_collections")
        return sorted(name for (name,) in rows)

    def scrub(self) -> None:
        with self._alone(), pgvector_files.refusals("rewrite the tables that hold deleted vectors"):
            self._connection.execute(SQL("SET lock_timeout = {}").format(_LOCK_TIMEOUT))
            try:
                for tables in filter(None, map(self._tables, self.collections())):
                    for part in tables.unscrubbed_parts:
                        tables.rewrite(self._connection, part)
            finally:
                self._connection.execute("RESET lock_timeout")
        pgvector_files.retire_log(self._connection, if_allowed=self._is_hosted)

    def files_holding(self, search: Search) -> Hits:
        return pgvector_files.files_holding(self._connection, search.needles)

    def check_scrubbable(self) -> None:
        if self._is_hosted:
            self.scrub()
            return
        super().check_scrubbable()
        if self._connection.execute("SHOW wal_recycle").fetchone() != ("off",):
            raise ScrubError("PostgreSQL recycles its log, with old vectors. Set wal_recycle=off.")

    def has_copies_elsewhere(self) -> bool:
        return pgvector_files.copies_elsewhere(self._connection)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """While tables are made, indexed, exchanged or dropped."""
        self._connection.execute("SELECT pg_advisory_lock(hashtext('vestige_vectors'))")
        try:
            yield
        finally:
            self._connection.execute("SELECT pg_advisory_unlock(hashtext('vestige_vectors'))")

    def _tables(self, collection: str) -> Tables | None:
        cursor = self._connection.cursor(row_factory=class_row(Tables))
        query = "SELECT * FROM vestige_collections WHERE name = %s"
        return cursor.execute(query, [check_name(collection)]).fetchone()

    def _created(self, collection: str, dimension: int) -> Tables:
        with self._alone(), self._connection.transaction():
            is_new = self._connection.execute(
                "INSERT INTO vestige_collections (name, dimension) VALUES (%s, %s) "
                "ON CONFLICT DO NOTHING",
                [collection, dimension],
            ).rowcount
            tables = self._tables(collection)
            assert tables is not None
            for table in tables.every if is_new else ():
                tables.create(self._connection, table)
        return tables

    def _search(
        self, tables: Tables, each: SQL, kind: str, vector: NDArray[np.float32], count: int
    ) -> list[Neighbour]:
        # The kind is spelt out, or a prepared plan could not use the index that is for it alone.
        united = tables.united(
            each,
            kind=Literal(kind.replace("%", "%%")),
            count=Literal(count),
            theirs=tables.halved(),
            ours=tables.halved("%(vector)b"),
        )
        query = SQL("SELECT * FROM ({}) AS near ORDER BY 3 LIMIT {}").format(united, count)
        rows = self._connection.execute(query, {"vector": Vector(vector)})
        return [Neighbour(person, item, 1 - distance) for person, item, distance in rows]
