"""Search raw files for the bytes of deleted data."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hits = dict[str, set[bytes]]
"""By the name of a file, what was found in it."""

NEEDLE_BYTES = 24
CHUNK_BYTES = 1 << 20
# A run with few distinct bytes, such as zeros, turns up in files that never held the data.
_MIN_DISTINCT_BYTES = 12
_WORD = 8
_SIEVE_BITS = 22
# 2**64 over the golden ratio, which spreads any pattern of words over the sieve.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def needles_from(content: bytes) -> set[bytes]:
    """Take three separate runs, so that a page boundary cannot split them all."""
    starts = (len(content) * quarter // 4 for quarter in (1, 2, 3))
    runs = (content[start : start + NEEDLE_BYTES] for start in starts)
    return {run for run in runs if len(set(run)) >= _MIN_DISTINCT_BYTES}


def vector_needles(vector: NDArray[np.float32]) -> set[bytes]:
    """Of the vector as it is, at unit length, and in the 16 bits that pgvector's index keeps."""
    forms: list[NDArray[Any]] = [vector.astype("<f4")]
    if vector.any():
        # Which way the last bit falls depends on the precision of the division.
        forms += [_unit(vector), (vector / np.linalg.norm(vector)).astype("<f4")]
        forms.append(_unit(_unit(vector).astype("<f2")).astype("<f2"))
    return {needle for form in forms for needle in needles_from(form.tobytes())}


def _unit(vector: NDArray[Any]) -> NDArray[np.float32]:
    exact = vector.astype(np.float64)
    return np.asarray(exact / np.linalg.norm(exact), dtype="<f4")


class Needles:
    """Finds which of many runs are there, in one pass.

    Wherever a run lies, it covers a whole aligned word that starts within its first eight bytes.
    """

    def __init__(self, runs: Collection[bytes]) -> None:
        self._short = [run for run in runs if len(run) < 2 * _WORD]
        self._by_word: dict[int, list[tuple[bytes, int]]] = {}
        for run in set(runs) - set(self._short):
            for start in range(_WORD):
                word = int.from_bytes(run[start : start + _WORD], "little")
                self._by_word.setdefault(word, []).append((run, start))
        self._sieve = np.zeros(1 << _SIEVE_BITS, dtype=np.bool_)
        self._sieve[_slots(np.array(list(self._by_word), dtype=np.uint64))] = True
        self._longest = max(map(len, runs), default=1)

    def found_in(self, chunks: Iterable[bytes]) -> set[bytes]:
        found, overlap = set[bytes](), b""
        for chunk in chunks:
            window = overlap + chunk
            found |= {run for run in self._short if run in window}
            words = np.frombuffer(window, "<u8", len(window) // _WORD)
            passed = np.flatnonzero(self._sieve[_slots(words)])
            met, firsts = np.unique(words[passed], return_index=True)
            for word, at in zip(met.tolist(), (_WORD * passed[firsts]).tolist(), strict=True):
                for run, start in self._by_word.get(word, ()):
                    # It is nearly always at the word's first place, which spares a search.
                    if run not in found and (window.startswith(run, at - start) or run in window):
                        found.add(run)
            overlap = window[-self._longest :]
        return found


def _slots(words: NDArray[np.uint64]) -> NDArray[np.int64]:
    mixed: NDArray[np.uint64] = (words * _MIXER) >> np.uint64(64 - _SIEVE_BITS)
    return mixed.view(np.int64)
