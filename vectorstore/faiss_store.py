"""Vectors in a SQLite file, searched by FAISS indexes that are built from it."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vectorstore import file_search
from vectorstore.base import (
    INDEXED_FROM,
    Entry,
    Neighbour,
    ScrubError,
    VectorStore,
    check_name,
    check_vectors,
)
from vectorstore.faiss_index import Batch, FaissIndex

_PATIENCE_SECONDS = 60
_BATCH = 4096
_SCHEMA = """
    PRAGMA page_size = 32768;
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS collections (
        name TEXT PRIMARY KEY, dimension INTEGER NOT NULL, edition TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS vectors (
        collection TEXT NOT NULL,
        person TEXT NOT NULL,
        kind TEXT NOT NULL,
        item TEXT NOT NULL,
        embedding BLOB NOT NULL,
        UNIQUE (collection, person, kind, item)
    );
"""

# By collection and kind, each with the edition that it was built from.
_Indexes = dict[tuple[str, str], tuple[str, FaissIndex]]


@lru_cache(maxsize=1)
def _loaded_from(folder: Path) -> _Indexes:
    """A process keeps them from one opening to the next, since a large one takes seconds."""
    return {}


class FaissStore(VectorStore):
    """Without a folder, nothing touches the disk.

    Every change gives its collection a new edition, by which a reader knows its index to be stale.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._indexes: _Indexes = _loaded_from(folder) if folder else {}
        if folder is not None:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = sqlite3.connect(
            folder / "vectors.sqlite3" if folder else ":memory:",
            timeout=_PATIENCE_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        self._database.executescript(_SCHEMA + "PRAGMA secure_delete = ON;")
        self._forget_stale()

    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        if entries:
            with self._changing(collection):
                self._insert(collection, entries)

    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        among = "" if people is None else "AND person IN (SELECT value FROM json_each(:people))"
        with self._lock:
            rows = self._database.execute(
                "SELECT person, kind, item, embedding FROM vectors WHERE collection = :name "
                f"AND kind = coalesce(:kind, kind) {among} ORDER BY person, kind, item",
                {
                    "name": check_name(collection),
                    "kind": kind,
                    "people": json.dumps(list(people or ())),
                },
            )
            return [
                Entry(row[0], row[1], row[2], np.frombuffer(row[3], "<f4").copy()) for row in rows
            ]

    def nearest(
        self,
        collection: str,
        kind: str,
        vector: NDArray[np.float32],
        count: int,
        *,
        exact: bool = True,
    ) -> list[Neighbour]:
        with self._lock:
            if not (dimension := self._described(collection)[0]):
                return []
            check_vectors([vector], dimension)
            return self._index(collection, kind).nearest(vector, count, exact=exact)

    def prepare(self, collection: str, kind: str) -> None:
        """It lasts until the collection changes or the process ends."""
        with self._lock:
            if self.count(collection, kind) >= INDEXED_FROM:
                self._index(collection, kind).cluster()

    def count(self, collection: str, kind: str) -> int:
        with self._lock:
            query = "SELECT count(*) FROM vectors WHERE collection = ? AND kind = ?"
            return int(self._database.execute(query, [check_name(collection), kind]).fetchone()[0])

    def people(self, collection: str, most: int | None = None) -> list[str]:
        query = "SELECT DISTINCT person FROM vectors WHERE collection = ? ORDER BY person LIMIT ?"
        with self._lock:
            rows = self._database.execute(query, [check_name(collection), most or -1])
            return [person for (person,) in rows]

    def remove(self, collection: str, person: str) -> None:
        self.replace(collection, person, [])

    def replace(self, collection: str, person: str, entries: Sequence[Entry]) -> None:
        with self._changing(collection):
            self._database.execute(
                "DELETE FROM vectors WHERE collection = ? AND person = ?", [collection, person]
            )
            if entries:
                self._insert(collection, entries)

    def drop(self, collection: str) -> None:
        with self._changing(collection):
            self._database.execute("DELETE FROM vectors WHERE collection = ?", [collection])
            self._database.execute("DELETE FROM collections WHERE name = ?", [collection])

    def collections(self) -> list[str]:
        with self._lock:
            return sorted(
                name for (name,) in self._database.execute("SELECT name FROM collections")
            )

    def scrub(self) -> None:
        """`secure_delete` misses what a page split left behind, so the file is written anew."""
        with self._lock:
            try:
                self._database.execute("VACUUM")
                held_up = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            except sqlite3.OperationalError as error:
                raise ScrubError(f"The vectors' file could not be written anew: {error}.") from None
        if held_up:
            raise ScrubError("The vectors' log stays until a long read of them has ended.")

    def files_holding(self, needles: Collection[bytes]) -> list[str]:
        return file_search.files_holding(self._folder, needles) if self._folder else []

    def close(self) -> None:
        self._database.close()

    def _insert(self, collection: str, entries: Sequence[Entry]) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO collections VALUES (?, ?, '')",
            [collection, entries[0].vector.size],
        )
        check_vectors([entry.vector for entry in entries], self._described(collection)[0])
        self._database.executemany(
            "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)",
            ((collection, *e.key, e.vector.astype("<f4").tobytes()) for e in entries),
        )

    @contextmanager
    def _changing(self, collection: str) -> Iterator[None]:
        check_name(collection)
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield
            self._database.execute(
                "UPDATE collections SET edition = ? WHERE name = ?", [uuid.uuid4().hex, collection]
            )
            self._forget_stale()

    def _forget_stale(self) -> None:
        for key, (edition, _) in list(self._indexes.items()):
            if edition != self._described(key[0])[1]:
                self._indexes.pop(key, None)

    def _described(self, collection: str) -> tuple[int, str]:
        """Its dimension and edition. The dimension is 0 if there is no such collection."""
        query = "SELECT dimension, edition FROM collections WHERE name = ?"
        return self._database.execute(query, [check_name(collection)]).fetchone() or (0, "")

    def _index(self, collection: str, kind: str) -> FaissIndex:
        dimension, edition = self._described(collection)
        held = self._indexes.get((collection, kind))
        if held is None or held[0] != edition:
            held = edition, FaissIndex(dimension, self._batches(collection, kind))
            self._indexes[collection, kind] = held
        return held[1]

    def _batches(self, collection: str, kind: str) -> Iterator[Batch]:
        cursor = self._database.execute(
            "SELECT person, item, embedding FROM vectors WHERE collection = ? AND kind = ?",
            [collection, kind],
        )
        while rows := cursor.fetchmany(_BATCH):
            vectors = np.frombuffer(b"".join(row[2] for row in rows), "<f4")
            yield [row[:2] for row in rows], vectors.reshape(len(rows), -1)
