"""What every vector store offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vectorstore.file_search import Search
from vectorstore.residue import Hits

# Below this many vectors, an exact search is as quick as any.
INDEXED_FROM = 10_000
# pgvector's limit.
MAX_DIMENSION = 16_000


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
    item: str
    cosine: float


Sieve = Callable[[NDArray[np.float32]], Sequence[int]]
"""Picks rows of a matrix, by their numbers."""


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
        self,
        collection: str,
        kind: str,
        vector: NDArray[np.float32],
        count: int,
        *,
        exact: bool = True,
    ) -> list[Neighbour]:
        """Search by cosine, closest first. Only an exact search shows that nobody is nearer."""

    @abstractmethod
    def sift(self, collection: str, kind: str, sieve: Sieve) -> list[tuple[str, str]]:
        """Show the sieve every vector of a kind, and name the people and items that it picks."""

    @abstractmethod
    def prepare(self, collection: str, kind: str) -> None:
        """Build an index for searches that need not be exact, if there are enough vectors."""

    @abstractmethod
    def count(self, collection: str, kind: str) -> int: ...

    @abstractmethod
    def people(self, collection: str, most: int | None = None) -> list[str]:
        """Name those who have entries, in order."""

    @abstractmethod
    def remove(self, collection: str, person: str) -> None:
        """Delete a person's entries. Their bytes may stay on disk until `scrub`."""

    @abstractmethod
    def replace(self, collection: str, person: str, entries: Sequence[Entry]) -> None:
        """Remove a person's entries and put these, both or neither."""

    @abstractmethod
    def drop(self, collection: str) -> None:
        """Delete a whole collection."""

    @abstractmethod
    def collections(self) -> list[str]:
        """Name the collections that have been written to and not dropped."""

    @abstractmethod
    def scrub(self) -> None:
        """Rid the store's files of deleted vectors, or raise `ScrubError`."""

    @abstractmethod
    def files_holding(self, search: Search) -> Hits:
        """Search the store's files, or raise `ScrubError`."""

    def check_scrubbable(self) -> None:
        """Raise ScrubError if it may not scrub, or search its files."""
        self.scrub()
        self.files_holding(Search([]))

    def has_copies_elsewhere(self) -> bool:
        """Whether its server sends what is written to archives or replicas."""
        return False

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@contextmanager
def reading_under(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise ScrubError(f"A file or folder under {folder} could not be read.") from None


def check_name(collection: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,79}", collection):
        raise ValueError("A collection's name has up to 80 lower-case letters, digits and dashes.")
    return collection


def check_vectors(vectors: Sequence[NDArray[np.float32]], dimension: int) -> None:
    if not 0 < dimension <= MAX_DIMENSION:
        raise ValueError(f"A vector's dimension lies between 1 and {MAX_DIMENSION}.")
    if {vector.shape for vector in vectors} != {(dimension,)}:
        raise ValueError("All vectors of a collection must have one dimension.")
    if not all(np.isfinite(vector).all() for vector in vectors):
        raise ValueError("A vector holds NaN or infinity.")
