"""FAISS, in memory or with one file per collection."""

import os
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import faiss
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from vectorstore.base import Entry, Neighbour, VectorStore, check_name, check_vectors
from vectorstore.residue import holds_any, read_chunks


class FaissStore(VectorStore):
    """Every change rewrites the collection's file, which is what makes deletion real.

    Keys and index share that file, so a removal cannot shift one against the other.
    Without a folder nothing touches the disk.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._in_memory: dict[str, list[Entry]] = {}
        self._lock: AbstractContextManager[object] = threading.RLock()
        if folder is not None:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = FileLock(folder / ".lock")

    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        with self._lock:
            held = self._read(collection)
            check_vectors(entries, len(held[0].vector) if held else None)
            merged = {entry.key: entry for entry in (*held, *entries)}
            self._write(collection, [merged[key] for key in sorted(merged)])

    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        wanted = None if people is None else set(people)
        return [
            entry
            for entry in self._read(collection)
            if kind in (None, entry.kind) and (wanted is None or entry.person in wanted)
        ]

    def nearest(
        self, collection: str, kind: str, vector: NDArray[np.float32], count: int
    ) -> list[Neighbour]:
        entries = self.fetch(collection, kind=kind)
        if not entries:
            return []
        rows = np.stack([vector, *(entry.vector for entry in entries)]).astype(np.float32)
        faiss.normalize_L2(rows)
        cosines, found = faiss.knn(
            rows[:1], rows[1:], min(count, len(entries)), faiss.METRIC_INNER_PRODUCT
        )
        return [
            Neighbour(entries[row].person, float(cosine))
            for row, cosine in zip(found[0], cosines[0], strict=True)
        ]

    def remove(self, collection: str, person: str) -> None:
        with self._lock:
            self._write(collection, [e for e in self._read(collection) if e.person != person])

    def drop(self, collection: str) -> None:
        with self._lock:
            self._write(collection, [])

    def collections(self) -> list[str]:
        if self._folder is None:
            return sorted(name for name, entries in self._in_memory.items() if entries)
        return sorted(path.stem for path in self._folder.glob("*.npz"))

    def scrub(self) -> None:
        # Only a writer that was killed can have left old vectors behind.
        with self._lock:
            for path in self._files():
                if path.suffix == ".partial":
                    path.unlink()

    def files_holding(self, needles: Collection[bytes]) -> list[str]:
        with self._lock:
            return [path.name for path in self._files() if holds_any(read_chunks(path), needles)]

    def _files(self) -> list[Path]:
        if self._folder is None:
            return []
        return sorted(path for path in self._folder.glob("[!.]*") if path.is_file())

    def _read(self, collection: str) -> list[Entry]:
        check_name(collection)
        if self._folder is None:
            return self._in_memory.get(collection, [])
        try:
            with np.load(self._folder / f"{collection}.npz", allow_pickle=False) as saved:
                index = faiss.deserialize_index(saved["index"])
                keys = saved["keys"].tolist()
        except FileNotFoundError:
            return []
        vectors = index.reconstruct_n(0, index.ntotal)
        return [
            Entry(person, kind, item, vector)
            for (person, kind, item), vector in zip(keys, vectors, strict=True)
        ]

    def _write(self, collection: str, entries: list[Entry]) -> None:
        check_name(collection)
        if self._folder is None:
            self._in_memory[collection] = entries
            return
        path = self._folder / f"{collection}.npz"
        if not entries:
            path.unlink(missing_ok=True)
            return
        index = faiss.IndexFlatIP(len(entries[0].vector))
        index.add(np.stack([entry.vector for entry in entries]))
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, index=faiss.serialize_index(index), keys=[e.key for e in entries])
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
