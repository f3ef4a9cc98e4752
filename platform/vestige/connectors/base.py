"""What a connector provides. The order of listing, deleting and looking again is not its own."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Set
from typing import ClassVar

from vestige.connectors.matches import Match, Record
from vestige.organisation.models import OutsideSystem
from vestige.outbound.calls import CallError

# Rekognition's own default. CompreFace's makers advise more than 0.5.
STRONG_SIMILARITY = 0.8


class RecordsLeftError(CallError):
    """The system answers, but keeps something of theirs."""


class FaceSearchError(CallError):
    """No search by face can be made, however often it is tried."""


class Connector(ABC):
    """Every method raises `CallError` unless it knows the answer."""

    # Whether it has `labelled` and, if it knows faces, `recognise`.
    can_search: ClassVar[bool] = False
    knows_faces: ClassVar[bool] = True
    # Whether it may go on recognising somebody whom it no longer lists.
    has_cache: ClassVar[bool] = False

    def __init__(self, system: OutsideSystem, pulse: Callable[[], None] = lambda: None) -> None:
        """`pulse` is called before each remote call, and raises if the work must stop."""
        self.system, self.pulse = system, pulse

    @abstractmethod
    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        """What it holds now: under exactly these identifiers, or of the records found earlier."""

    @abstractmethod
    def delete(self, records: Set[Record]) -> None:
        """It may leave some for a later round. Only `find` says what has gone."""

    def check(self) -> str:
        """Before it is connected. It must answer a search for nobody. Returns any warning."""
        self.find([f"vestige-{uuid.uuid4().hex}"], set())
        return ""

    def can_hold(self, identifier: str) -> bool:
        """If not, it knows them under some other label, and an empty list shows nothing."""
        return True

    def photos(self, records: Set[Record]) -> list[bytes]:
        """A few of its own photos of them, to search with once they are deleted."""
        return []

    def labelled(self, is_sought: Callable[[str], bool]) -> list[Match]:
        """Whatever has a label that is sought."""
        raise NotImplementedError

    def recognise(
        self, jpeg: bytes, identifiers: Collection[str], known: Set[Record]
    ) -> list[Match] | None:
        """The strong matches of the largest face, or None if it sees none.

        It raises if the answer has anything that `find` would call theirs.
        """
        raise NotImplementedError


def ids_of(kind: str, records: Set[Record]) -> list[str]:
    return sorted(record.id for record in records if record.kind == kind)
