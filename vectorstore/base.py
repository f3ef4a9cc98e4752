"""What every vector store offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Entry:
    """One vector. Person, kind and item together name it within a collection."""

    person: str
    kind: str
    item: str
    vector: NDArray[np.float32]

    @property
    def key(self) -> tuple[str, str, str]:
        return self.person, self.kind, self.item


@dataclass(frozen=True)
class Neighbour:
    person: str
    cosine: float


class ScrubError(Exception):
    """The store's files could not be rewritten or searched. The message says why."""


class VectorStore(ABC):
    """Named collections of vectors, each of one dimension. Vectors come back bit for bit."""

    @abstractmethod
    def put(self, collection: str, entries: Sequence[Entry]) -> None:
        """Add entries, replacing those with the same key."""

    @abstractmethod
    def fetch(
        self, collection: str, *, kind: str | None = None, people: Collection[str] | None = None
    ) -> list[Entry]:
        """Return the matching entries, sorted by key."""

    @abstractmethod
    def nearest(
        self, collection: str, kind: str, vector: NDArray[np.float32], count: int
    ) -> list[Neighbour]:
        """Search exactly, by cosine, closest first."""

    @abstractmethod
    def remove(self, collection: str, person: str) -> None:
        """Delete a person's entries. Their bytes may stay on disk until `scrub`."""

    @abstractmethod
    def drop(self, collection: str) -> None:
        """Delete a whole collection."""

    @abstractmethod
    def collections(self) -> list[str]:
        """Name the collections that hold anything."""

    @abstractmethod
    def scrub(self) -> None:
        """Rid the store's files of deleted vectors, or raise `ScrubError`."""

    @abstractmethod
    def files_holding(self, needles: Collection[bytes]) -> list[str]:
        """Name the store's files that contain any of these bytes, or raise `ScrubError`."""


def check_name(collection: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,79}", collection):
        raise ValueError("A collection's name has up to 80 lower-case letters, digits and dashes.")
    return collection


def check_vectors(entries: Sequence[Entry], dimension: int | None) -> None:
    shapes = {entry.vector.shape for entry in entries}
    if dimension is not None:
        shapes.add((dimension,))
    if len(shapes) > 1:
        raise ValueError("All vectors of a collection must have one dimension.")
    if not all(np.isfinite(entry.vector).all() for entry in entries):
        raise ValueError("A vector holds NaN or infinity.")
