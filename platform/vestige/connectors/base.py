"""What a connector provides. The order of listing, deleting and looking again is not its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence, Set
from typing import ClassVar, NamedTuple

from vestige.organisation.models import OutsideSystem
from vestige.outbound.calls import CallError


class UnaskableError(CallError):
    """The system could not hold anything under this identifier."""


class Record(NamedTuple):
    """Something of the person in that system, by its id there."""

    kind: str
    id: str


class Connector(ABC):
    """Every method raises `CallError` unless it knows the answer."""

    has_probe: ClassVar[bool] = False

    def __init__(self, system: OutsideSystem, pulse: Callable[[], None] = lambda: None) -> None:
        """`pulse` is called before each remote call, and raises if the work must stop."""
        self.system, self.pulse = system, pulse

    @abstractmethod
    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        """What it holds now: under these identifiers, or of the records found earlier."""

    @abstractmethod
    def delete(self, records: Set[Record]) -> None:
        """It may leave some for a later round. Only `find` says what has gone."""

    def photos(self, records: Set[Record]) -> list[bytes]:
        """A few of its own photos of them, to `probe` with once they are deleted."""
        return []

    def probe(self, identifiers: Collection[str], photos: Sequence[bytes]) -> None:
        """Raise unless it no longer recognises them. Only called where `has_probe`."""
        raise NotImplementedError


def ids_of(kind: str, records: Set[Record]) -> list[str]:
    return sorted(record.id for record in records if record.kind == kind)
