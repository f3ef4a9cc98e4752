"""Vectors in a SQLite file, searched by FAISS indexes that are built from it."""

import json
import sqlite3
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vectorstore import faiss_tables, file_search
from vectorstore.base import (
    INDEXED_FROM,
    Entry,
    Neighbour,
    ScrubError,
    Sieve,
    VectorStore,
    check_name,
    check_vectors,
    reading_under,
)
from vectorstore.faiss_index import GROUP_LETTERS, Batch, FaissIndex, group_of
from vectorstore.faiss_tables import EVERY_TABLE, table_of, united
from vectorstore.file_search import Search
from vectorstore.residue import Hits

_PATIENCE_SECONDS = 60
_BATCH = 4096
# No group has this name. Its edition tells a collection from an earlier one of the same name.
_EVERYBODY = "everybody"
_ROWS = "SELECT person, item, embedding FROM {table} WHERE collection = :name AND kind = :kind"
_OF_GROUP = f"{_ROWS} AND person BETWEEN :group AND :group || char(1114111)"


@dataclass
class _Loaded:
    """An index, with the editions that it was built from: its collection's, and each group's."""

    index: FaissIndex
    edition: str
    groups: dict[str, str]


# By collection, kind and whether it is raw.
_Indexes = dict[tuple[str, str, bool], _Loaded]
# The threads of a process share its indexes.
_INDEXES_IN_USE = threading.RLock()


@lru_cache(maxsize=1)
def _loaded_from(folder: Path) -> _Indexes:
    """A process keeps them from one opening to the next, since a large one takes seconds."""
    return {}


class FaissStore(VectorStore):
    """Without a folder, nothing touches the disk.

    Every change gives a new edition to its collection and to each group of people that it touches.
    By those, a reader knows which part of its index to load again.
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
        faiss_tables.prepare(self._database)
        self._forget_dropped()

    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        if entries:
            with self._changing(collection, [entry.person for entry in entries]):
                self._insert(collection, entries)

    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        among = "" if people is None else "AND person IN (SELECT value FROM json_each(:people))"
        query = united(
            "SELECT person, kind, item, embedding FROM {table} WHERE collection = :name "
            f"AND kind = coalesce(:kind, kind) {among}",
            set(map(table_of, people)) if people else EVERY_TABLE,
        )
        named = {
            "name": check_name(collection),
            "kind": kind,
            "people": json.dumps(list(people or ())),
        }
        with self._lock:
            rows = sorted(self._database.execute(query, named))
        return [Entry(row[0], row[1], row[2], np.frombuffer(row[3], "<f4").copy()) for row in rows]

    def nearest(
        self,
        collection: str,
        kind: str,
        vector: NDArray[np.float32],
        count: int,
        *,
        exact: bool = True,
    ) -> list[Neighbour]:
        with self._index(collection, kind) as index:
            if index is None:
                return []
            check_vectors([vector], self._described(collection)[0])
            return index.nearest(vector, count, exact=exact)

    def sift(self, collection: str, kind: str, sieve: Sieve) -> list[tuple[str, str]]:
        with self._index(collection, kind, is_raw=True) as index:
            return index.sift(sieve) if index else []

    def prepare(self, collection: str, kind: str) -> None:
        """It lasts until the collection changes or the process ends."""
        with self._index(collection, kind) as index:
            if index and index.size >= INDEXED_FROM:
                index.cluster()

    def count(self, collection: str, kind: str) -> int:
        """From the index, which a search would load anyway, and which catches up by groups."""
        is_raw = (collection, kind, True) in self._indexes
        with self._index(collection, kind, is_raw=is_raw) as index:
            return index.size if index else 0

    def people(self, collection: str, most: int | None = None) -> list[str]:
        each = "SELECT DISTINCT person FROM {table} WHERE collection = ?1 ORDER BY 1 LIMIT ?2"
        query = united(f"SELECT * FROM ({each})")
        with self._lock:
            rows = self._database.execute(query, [check_name(collection), most or -1])
            return sorted(person for (person,) in rows)[:most]

    def remove(self, collection: str, person: str) -> None:
        self.replace(collection, person, [])

    def replace(self, collection: str, person: str, entries: Sequence[Entry]) -> None:
        with self._changing(collection, [person, *(entry.person for entry in entries)]):
            self._delete(table_of(person), "collection = ? AND person = ?", [collection, person])
            if entries:
                self._insert(collection, entries)

    def drop(self, collection: str) -> None:
        with self._changing(collection, []):
            for table in EVERY_TABLE:
                self._delete(table, "collection = ?", [collection])
            self._database.execute("DELETE FROM editions WHERE collection = ?", [collection])
            self._database.execute("DELETE FROM collections WHERE name = ?", [collection])
        self._forget_dropped()

    def collections(self) -> list[str]:
        with self._lock:
            return sorted(
                name for (name,) in self._database.execute("SELECT name FROM collections")
            )

    def scrub(self) -> None:
        with self._lock:
            try:
                faiss_tables.rewrite_unscrubbed(self._database)
                held_up = not self._empty_the_log()
            except sqlite3.OperationalError as error:
                raise ScrubError(f"The vectors' file could not be written anew: {error}.") from None
        if held_up:
            raise ScrubError("The vectors' log stays until a long read of them has ended.")

    def _empty_the_log(self) -> bool:
        """SQLite waits for readers, but gives up at once if a writer is emptying the log too."""
        until = time.monotonic() + _PATIENCE_SECONDS
        while self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > until:
                return False
            time.sleep(0.1)
        return True

    def files_holding(self, search: Search) -> Hits:
        with reading_under(self._folder):
            return file_search.files_holding(self._folder, search) if self._folder else {}

    def close(self) -> None:
        self._database.close()

    def _insert(self, collection: str, entries: Sequence[Entry]) -> None:
        if self._database.execute(
            "INSERT OR IGNORE INTO collections VALUES (?, ?, '')",
            [collection, entries[0].vector.size],
        ).rowcount:
            self._renew(collection, [_EVERYBODY])
        check_vectors([entry.vector for entry in entries], self._described(collection)[0])
        same = "collection = ? AND person = ? AND kind = ? AND item = ?"
        for entry in entries:
            self._delete(table := table_of(entry.person), same, key := [collection, *entry.key])
            embedding = entry.vector.astype("<f4").tobytes()
            self._database.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?)", [*key, embedding])

    def _delete(self, table: str, where: str, values: list[str]) -> None:
        if self._database.execute(f"DELETE FROM {table} WHERE {where}", values).rowcount:
            faiss_tables.note_unscrubbed(self._database, table)

    @contextmanager
    def _changing(self, collection: str, people: Collection[str]) -> Iterator[None]:
        check_name(collection)
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield
            self._renew(collection, set(map(group_of, people)))

    def _renew(self, collection: str, groups: Collection[str]) -> None:
        edition = uuid.uuid4().hex
        update = "UPDATE collections SET edition = ? WHERE name = ?"
        if self._database.execute(update, [edition, collection]).rowcount:
            self._database.executemany(
                "INSERT OR REPLACE INTO editions VALUES (?, ?, ?)",
                [(collection, group, edition) for group in groups],
            )

    def _forget_dropped(self) -> None:
        held = set(self.collections())
        for key in list(self._indexes):
            if key[0] not in held:
                self._indexes.pop(key, None)

    def _described(self, collection: str) -> tuple[int, str]:
        """Its dimension and edition. The dimension is 0 if there is no such collection."""
        query = "SELECT dimension, edition FROM collections WHERE name = ?"
        return self._database.execute(query, [check_name(collection)]).fetchone() or (0, "")

    @contextmanager
    def _index(
        self, collection: str, kind: str, *, is_raw: bool = False
    ) -> Iterator[FaissIndex | None]:
        """Up to date, and ours alone meanwhile. None if there is no such collection."""
        with self._lock, _INDEXES_IN_USE, self._database:
            self._database.execute("BEGIN")
            dimension, edition = self._described(collection)
            # Out of the others' sight until it is whole again.
            loaded = self._indexes.pop(key := (collection, kind, is_raw), None)
            if not dimension:
                yield None
                return
            if loaded is None or loaded.edition != edition:
                loaded = self._caught_up(loaded, collection, kind, is_raw=is_raw)
            self._indexes[key] = loaded
            yield loaded.index

    def _caught_up(
        self, old: _Loaded | None, collection: str, kind: str, *, is_raw: bool
    ) -> _Loaded:
        dimension, edition = self._described(collection)
        query = "SELECT people, edition FROM editions WHERE collection = ?"
        groups = dict(self._database.execute(query, [collection]))
        changed = {group for group, _ in groups.items() ^ old.groups.items()} if old else set()
        named = {"name": collection, "kind": kind}
        # A name of one letter starts other groups' names too. Release 0.1.0 noted no groups.
        if old and changed and all(len(group) == GROUP_LETTERS for group in changed):
            rows = (self._batches(_OF_GROUP, named | {"group": group}) for group in changed)
            old.index.replace(changed, chain.from_iterable(rows))
            return _Loaded(old.index, edition, groups)
        (index := FaissIndex(dimension, is_raw=is_raw)).replace([], self._batches(_ROWS, named))
        return _Loaded(index, edition, groups)

    def _batches(self, query: str, values: dict[str, str]) -> Iterator[Batch]:
        cursor = self._database.execute(united(query), values)
        while rows := cursor.fetchmany(_BATCH):
            vectors = np.frombuffer(b"".join(row[2] for row in rows), "<f4")
            yield [row[:2] for row in rows], vectors.reshape(len(rows), -1)
