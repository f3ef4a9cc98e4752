"""Records in an outside system that may be the person's. Only an officer can say."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


class Record(NamedTuple):
    """Something in that system, by its id there."""

    kind: str
    id: str


@dataclass(frozen=True)
class Match:
    """It was found by face if it has a `similarity`, from 0 to 1, and otherwise by a label."""

    records: frozenset[Record]
    labels: tuple[str, ...]
    similarity: float | None = None

    @property
    def is_by_face(self) -> bool:
        return self.similarity is not None

    @property
    def key(self) -> str:
        """It changes with the records, so that a ruling covers only what the officer saw."""
        seen = repr((sorted(map(tuple, self.records)), self.labels, self.is_by_face))
        return hashlib.sha256(seen.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Ruling:
    match: Match
    is_theirs: bool

    def answers(self, match: Match) -> bool:
        """To say that a label is somebody else's says nothing of a face found under it later."""
        return self.is_theirs or self.match.is_by_face or not match.is_by_face


def undecided(matches: Iterable[Match], rulings: Sequence[Ruling]) -> list[Match]:
    """Each record comes once, under its strongest match."""
    left, listed = [], set[Record]()
    for match in sorted(matches, key=lambda match: (-(match.similarity or 0), match.key)):
        ruled = (ruling.match.records for ruling in rulings if ruling.answers(match))
        if records := match.records.difference(listed, *ruled):
            left.append(replace(match, records=records))
            listed |= records
    return left
