"""Vectors of one kind, searchable in memory. No index is saved, so none has to be scrubbed."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from vectorstore.base import Neighbour

_MOST_ON_GPU = 2048
_PROBED_SHARE = 1 / 3

Batch = tuple[Sequence[tuple[str, str]], NDArray[np.float32]]


class FaissIndex:
    def __init__(self, dimension: int, batches: Iterable[Batch]) -> None:
        """Each batch has people and items, and their vectors."""
        self._keys: list[tuple[str, str]] = []
        self._flat = faiss.IndexFlatIP(dimension)
        self._clustered: Any = None
        for keys, vectors in batches:
            self._keys += keys
            self._flat.add(_unit(vectors))

    def cluster(self) -> None:
        flat = self._flat
        rows = faiss.rev_swig_ptr(flat.get_xb(), flat.ntotal * flat.d).reshape(-1, flat.d)
        cells = math.isqrt(len(rows))
        clustered: Any = faiss.index_factory(flat.d, f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
        clustered.train(rows)
        clustered.add(rows)
        clustered.nprobe = math.ceil(_PROBED_SHARE * cells)
        self._clustered = clustered

    def nearest(self, vector: NDArray[np.float32], count: int, *, exact: bool) -> list[Neighbour]:
        if (count := min(count, len(self._keys))) < 1:
            return []
        if self._clustered and not exact:
            found = self._search(self._clustered, vector, count)
            if len(found) == count:
                return found
        on_gpu = count <= _MOST_ON_GPU and faiss.get_num_gpus()
        return self._search(self._on_gpu if on_gpu else self._flat, vector, count)

    @cached_property
    def _on_gpu(self) -> Any:
        try:
            return faiss.index_cpu_to_all_gpus(self._flat)
        except RuntimeError:
            return self._flat  # The card is full.

    def _search(self, index: Any, vector: NDArray[np.float32], count: int) -> list[Neighbour]:
        (cosines,), (rows,) = index.search(_unit(vector[None]), count)
        return [
            Neighbour(self._keys[row][0], self._keys[row][1], float(cosine))
            for row, cosine in zip(rows.tolist(), cosines, strict=True)
            if row >= 0
        ]


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = np.array(vectors, dtype=np.float32, order="C")
    faiss.normalize_L2(rows)
    return rows
