"""Search raw files for the bytes of deleted data."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NEEDLE_BYTES = 24
CHUNK_BYTES = 8 << 20
# A run with few distinct bytes, such as zeros, turns up in files that never held the data.
_MIN_DISTINCT_BYTES = 12


def needles_from(content: bytes) -> set[bytes]:
    """Take three separate runs, so that a page boundary cannot split them all."""
    starts = (len(content) * quarter // 4 for quarter in (1, 2, 3))
    runs = (content[start : start + NEEDLE_BYTES] for start in starts)
    return {run for run in runs if len(set(run)) >= _MIN_DISTINCT_BYTES}


def vector_needles(vector: NDArray[np.float32]) -> set[bytes]:
    return needles_from(vector.astype("<f4").tobytes())


def holds_any(chunks: Iterable[bytes], needles: Collection[bytes]) -> bool:
    overlap = b""
    for chunk in chunks:
        window = overlap + chunk
        if any(needle in window for needle in needles):
            return True
        overlap = window[-NEEDLE_BYTES:]
    return False


def read_chunks(path: Path) -> Iterator[bytes]:
    """Yield a file in pieces; nothing if it has just been deleted."""
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except FileNotFoundError:
        return
