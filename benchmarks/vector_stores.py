"""Search and scrub large vector stores. With VESTIGE_TEST_DATABASE_URL, pgvector as well."""

import argparse
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from unlearning.face.arrays import Vectors, unit
from vectorstore.base import Entry, VectorStore
from vectorstore.faiss_store import FaissStore
from vectorstore.file_search import Search
from vectorstore.pgvector_store import PgVectorStore
from vectorstore.residue import vector_needles

_DIMENSION, _TRAITS = 512, 64
_BATCH, _QUERIES, _NEIGHBOURS = 10_000, 200, 10
_NAME, _KIND = "benchmark", "prototype"
_READ_EVERY_SECONDS = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["million", "faiss", "pgvector"])
    parser.add_argument(
        "--like", type=Path, help="a testbed's seen-*.npz, whose embeddings' spread is imitated"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        opened: Callable[[], VectorStore] = partial(FaissStore, Path(folder))
        if arguments.part == "pgvector":
            opened = partial(PgVectorStore, os.environ["VESTIGE_TEST_DATABASE_URL"])
        size = 1_000_000 if arguments.part == "million" else 100_000
        with opened() as store:
            store.drop(_NAME)
            bare, queries = _filled(store, size, _batches(arguments.like))
            if arguments.part == "million":
                _exact(store, bare, queries[:20])
            else:
                _approximate(store, bare, queries)
                _scrub(store, opened, queries)
            store.drop(_NAME)


def _batches(like: Path | None) -> Iterator[Vectors]:
    """Normal, with real faces' covariance. Or in 512 dimensions, of which about 64 matter."""
    random = np.random.default_rng(0)
    faces = unit(np.load(like)["arr_0"]) if like else None
    spreads = np.exp(-np.arange(_DIMENSION) / _TRAITS) + 0.02
    while True:
        if faces is None:
            rows = random.standard_normal((_BATCH, _DIMENSION)) * spreads
        else:
            rows = random.multivariate_normal(faces.mean(axis=0), np.cov(faces.T), _BATCH)
        yield rows.astype(np.float32)


def _filled(
    store: VectorStore, size: int, batches: Iterator[Vectors]
) -> tuple[faiss.IndexFlatIP, Vectors]:
    queries = unit(next(batches)[:_QUERIES])
    bare = faiss.IndexFlatIP(queries.shape[1])
    for start, rows in zip(range(0, size, _BATCH), batches, strict=False):
        store.put(_NAME, [Entry(f"{start + n:07}", _KIND, "", row) for n, row in enumerate(rows)])
        bare.add(unit(rows))
    return bare, queries


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _exact(store: VectorStore, bare: faiss.IndexFlatIP, queries: Vectors) -> None:
    first = _seconds(partial(store.nearest, _NAME, _KIND, queries[0], _NEIGHBOURS))
    ours, theirs = np.median(
        [
            (
                _seconds(partial(store.nearest, _NAME, _KIND, query, _NEIGHBOURS)),
                _seconds(partial(bare.search, query[None], _NEIGHBOURS)),
            )
            for query in queries
        ],
        axis=0,
    )
    print(f"Exact: {1000 * ours:.0f} ms, {ours / theirs:.2f} times bare FAISS.")
    print(f"The first search, which builds the index from the file: {first:.1f} s.")


def _approximate(store: VectorStore, bare: faiss.IndexFlatIP, queries: Vectors) -> None:
    print(f"Preparing: {_seconds(partial(store.prepare, _NAME, _KIND)):.1f} s.")
    times, recalls = [], []
    for query, nearest in zip(queries, bare.search(queries, _NEIGHBOURS)[1], strict=True):
        started = time.perf_counter()
        found = store.nearest(_NAME, _KIND, query, _NEIGHBOURS, exact=False)
        times.append(1000 * (time.perf_counter() - started))
        recalls.append(np.isin(nearest, [int(neighbour.person) for neighbour in found]).mean())
    median, slow = np.percentile(times, [50, 95])
    print(f"Ten neighbours: {median:.1f} ms ({slow:.1f} at 95%), recall {np.mean(recalls):.3f}.")


def _scrub(store: VectorStore, opened: Callable[[], VectorStore], queries: Vectors) -> None:
    person, waits, done = "0000007", [], threading.Event()
    needles = vector_needles(store.fetch(_NAME, people=[person])[0].vector)
    before = store.files_holding(Search(needles))

    def read() -> None:
        with opened() as reader:
            while not done.wait(_READ_EVERY_SECONDS):
                waits.append(
                    _seconds(partial(reader.nearest, _NAME, _KIND, queries[0], 10, exact=False))
                )

    reading = threading.Thread(target=read)
    reading.start()
    seconds = _seconds(partial(store.remove, _NAME, person)) + _seconds(store.scrub)
    done.set()
    reading.join()
    started, after = time.perf_counter(), store.files_holding(Search(needles))
    print(f"Scrubbing: {seconds:.1f} s. Files that hold them: {len(before)}, then {len(after)}.")
    print(f"Searching the files: {time.perf_counter() - started:.1f} s.")
    median, longest = 1000 * statistics.median(waits), 1000 * max(waits)
    print(f"Meanwhile {len(waits)} searches: median {median:.0f} ms, longest {longest:.0f} ms.")


if __name__ == "__main__":
    main()
