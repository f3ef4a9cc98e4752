"""How a collection lies in PostgreSQL: people are spread over a fixed number of tables.

Scrubbing one person then means writing one of them anew, not the whole collection.
"""

import uuid
import zlib
from dataclasses import dataclass
from typing import Any

from psycopg import Connection
from psycopg.sql import SQL, Composable, Identifier, Literal

PARTS = 8
# The most that pgvector's HNSW takes.
MOST_INDEXED_DIMENSION = 4000

SCHEMA = """
    SELECT pg_advisory_xact_lock(hashtext('vestige_vectors'));
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS vestige_collections (
        id serial PRIMARY KEY,
        name text NOT NULL UNIQUE,
        dimension integer NOT NULL,
        indexed_kinds text[] NOT NULL DEFAULT '{}',
        unscrubbed_parts integer[] NOT NULL DEFAULT '{}'
    );
"""
# ANALYZE would otherwise copy sample vectors into pg_statistic, from the table and its indexes.
_TABLE = SQL("""
    CREATE TABLE {table} (
        person text COLLATE "C" NOT NULL,
        kind text COLLATE "C" NOT NULL,
        item text COLLATE "C" NOT NULL,
        embedding vector({dimension}) NOT NULL,
        PRIMARY KEY (person, kind, item)
    );
    ALTER TABLE {table} ALTER embedding SET STATISTICS 0, ALTER embedding SET STORAGE MAIN;
""")
# A graph that outgrows this memory is built on disk, many times more slowly.
_INDEX = SQL("""
    SET LOCAL maintenance_work_mem = '512MB';
    CREATE INDEX {name} ON {table} USING hnsw (({halved}) halfvec_cosine_ops)
    WITH (ef_construction = 160) WHERE kind = {kind};
    ALTER INDEX {name} ALTER 1 SET STATISTICS 0;
""")


def part_of(person: str) -> int:
    return zlib.crc32(person.encode()) % PARTS


@dataclass(frozen=True)
class Tables:
    """A row of `vestige_collections`."""

    id: int
    name: str
    dimension: int
    indexed_kinds: list[str]
    unscrubbed_parts: list[int]

    def __getitem__(self, part: int) -> Identifier:
        return Identifier(f"vestige_vectors_{self.id}_{part}")

    @property
    def every(self) -> list[Identifier]:
        return [self[part] for part in range(PARTS)]

    def united(self, query: SQL, **values: Composable) -> Composable:
        """The rows that `query` gives for each `{table}`."""
        each = (SQL("({})").format(query.format(table=table, **values)) for table in self.every)
        return SQL(" UNION ALL ").join(each)

    def create(self, connection: Connection[Any], table: Identifier) -> None:
        connection.execute(_TABLE.format(table=table, dimension=self.dimension))

    def index(self, connection: Connection[Any], table: Identifier, kind: str) -> None:
        name, halved = Identifier(f"vestige_graph_{uuid.uuid4().hex}"), self.halved()
        connection.execute(_INDEX.format(name=name, table=table, kind=Literal(kind), halved=halved))

    def halved(self, vector: str = "embedding") -> Composable:
        """As the index keeps it. Twice as much of a graph of 16-bit numbers stays in memory."""
        return SQL("l2_normalize({})::halfvec({})").format(SQL(vector), self.dimension)

    def rewrite(self, connection: Connection[Any], part: int) -> None:
        """Copy a table's live rows to a new one. Readers wait only for the exchange.

        VACUUM FULL would shut them out throughout, and keep what an older snapshot can see.
        """
        old, new = self[part], Identifier(f"vestige_vectors_{self.id}_{part}_new")
        with connection.transaction():
            connection.execute(SQL("LOCK {} IN EXCLUSIVE MODE").format(old))
            self.create(connection, new)
            connection.execute(SQL("INSERT INTO {} SELECT * FROM {}").format(new, old))
            for kind in self.indexed_kinds:
                self.index(connection, new, kind)
            connection.execute(
                SQL("ANALYZE {0}; DROP TABLE {1}; ALTER TABLE {0} RENAME TO {1}").format(new, old)
            )
            connection.execute(
                "UPDATE vestige_collections "
                "SET unscrubbed_parts = array_remove(unscrubbed_parts, %s) WHERE id = %s",
                [part, self.id],
            )
