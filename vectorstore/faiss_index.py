"""Vectors of one kind, searchable in memory. No index is saved, so none has to be scrubbed."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from vectorstore.base import Neighbour, Sieve

_MOST_ON_GPU = 2048
_PROBED_SHARE = 1 / 3

Batch = tuple[Sequence[tuple[str, str]], NDArray[np.float32]]
GROUP_LETTERS = 2


def group_of(person: str) -> str:
    """People go by random names, so a change to one of them concerns few others."""
    return person[:GROUP_LETTERS]


class FaissIndex:
    """`is_raw` keeps the vectors' lengths, for sifting. Only the other kind can search."""

    def __init__(self, dimension: int, *, is_raw: bool) -> None:
        self._is_raw = is_raw
        self._flat: Any = faiss.IndexFlatIP(dimension)
        self._keys = np.empty((0, 2), dtype=object)
        self._groups = np.empty(0, dtype=f"U{GROUP_LETTERS}")
        self._clustered: Any = None

    def replace(self, groups: Collection[str], batches: Iterable[Batch]) -> None:
        """Drop these groups, and add the batches. Each has people and items, and their vectors."""
        self._clustered = None
        self.__dict__.pop("_on_gpu", None)
        gone = np.isin(self._groups, np.array(list(groups), dtype=self._groups.dtype))
        self._flat.remove_ids(np.flatnonzero(gone))
        keys, named = [self._keys[~gone]], [self._groups[~gone]]
        for batch, vectors in batches:
            keys.append(np.array(batch, dtype=object))
            named.append(keys[-1][:, 0].astype(self._groups.dtype))
            self._flat.add(vectors if self._is_raw else _unit(vectors))
        self._keys, self._groups = np.concatenate(keys), np.concatenate(named)

    @property
    def size(self) -> int:
        return len(self._keys)

    def sift(self, sieve: Sieve) -> list[tuple[str, str]]:
        return [(self._keys[row, 0], self._keys[row, 1]) for row in sieve(self._rows)]

    @property
    def _rows(self) -> NDArray[np.float32]:
        flat = self._flat
        if not flat.ntotal:
            return np.empty((0, flat.d), dtype=np.float32)
        numbers: NDArray[np.float32] = faiss.rev_swig_ptr(flat.get_xb(), flat.ntotal * flat.d)
        return numbers.reshape(-1, flat.d)

    def cluster(self) -> None:
        flat, rows = self._flat, self._rows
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
