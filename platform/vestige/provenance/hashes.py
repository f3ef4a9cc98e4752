"""Keyed hashes in arrays, where a million take 32 MB and not 150."""

from collections.abc import Iterable, Set
from math import isqrt

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.void]
HASH = np.dtype("V32")
# The rows of `Listed` and of `Spelling`, less what all those of one list share.
LISTED = np.dtype([("pseudonym", HASH), ("is_trained", bool)])
SPELLING = np.dtype([("key", HASH), ("pseudonym", HASH)])
_TABLE_SIZE = 1 << 22


def packed(hashes: Iterable[str]) -> Hashes:
    return np.fromiter(map(bytes.fromhex, hashes), HASH)


def unpacked(hashes: Hashes) -> list[str]:
    return list(map(bytes.hex, hashes.tolist()))


def order_of(hashes: Hashes) -> NDArray[np.intp]:
    return np.argsort(starts_of(hashes), kind="stable")


def tiled(
    keys: Hashes, pseudonyms: Hashes, whose: NDArray[np.intc], parts: int
) -> list[NDArray[np.intp]]:
    """The positions of the keys, in parts that each change few pages of either index.

    A part lies within a short stretch of the keys' order, and of that of their pseudonyms.
    """
    stripes = np.array_split(order_of(keys), isqrt(parts))
    starts = starts_of(pseudonyms)[whose]
    in_order = [stripe[np.argsort(starts[stripe], kind="stable")] for stripe in stripes]
    return np.array_split(np.concatenate(in_order), parts)


def found_in(hashes: Hashes, wanted: Set[str]) -> dict[int, str]:
    """Those that are wanted, by their position."""
    positions = beginning_like(starts_of(hashes), wanted)
    alike = zip(positions.tolist(), unpacked(hashes[positions]), strict=True)
    return {position: each for position, each in alike if each in wanted}


def beginning_like(starts: NDArray[np.uint64], wanted: Set[str]) -> NDArray[np.intp]:
    # A table of their last bits rules nearly all the others out, in little time and memory.
    theirs, table = starts_of(packed(wanted)), np.zeros(_TABLE_SIZE, bool)
    table[theirs % _TABLE_SIZE] = True
    positions = np.flatnonzero(table[(starts % _TABLE_SIZE).view(np.int64)])
    return positions[np.isin(starts[positions], theirs)]


def starts_of(hashes: Hashes) -> NDArray[np.uint64]:
    """Their first eight bytes, as numbers in the same order."""
    halves = hashes.view([("start", ">u8"), ("rest", "V24")])
    return halves["start"].astype(np.uint64)
