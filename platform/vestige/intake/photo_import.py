"""Enrol the people of a source, each whole, so that a second run goes on where one stopped."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from unlearning.face.manifest import Listing
from unlearning.progress import Progress
from vestige.core.errors import VestigeError
from vestige.gallery.identifiers import checked_identifier
from vestige.gallery.uses import check_uses
from vestige.intake.photo_reader import PhotoReader, remark_on

_PHOTOS_AT_ONCE = 32


class Status(StrEnum):
    ENROLLED = "enrolled"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    ERASED = "erased"
    REFUSED = "refused"


@dataclass(frozen=True)
class Imported:
    """`photos` counts those that were added, or in a dry run would be."""

    person: str
    status: Status
    photos: int = 0


PendingImport = Callable[[], Imported]
Take = Callable[[PhotoReader, str, Sequence[Listing]], PendingImport]
"""Reads one person's photos, and gives the step that stores them."""


def import_people(reader: PhotoReader, take: Take, progress: Progress) -> list[Imported]:
    people: dict[str, list[Listing]] = {}
    for listing in reader.source.listings:
        people.setdefault(listing.person, []).append(listing)
    results = {person: Imported(person, Status.REFUSED) for person in sorted(people)}

    @contextmanager
    def refusable(person: str) -> Iterator[None]:
        try:
            yield
        except VestigeError as error:
            reader.remarks.errors.append(remark_on(people[person][0], str(error)))

    pending, read, stored = dict[str, PendingImport](), 0, 0
    for person in results:
        with refusable(person):
            pending[person] = take(reader, checked_identifier(person), people[person])
        read += len(people[person])
        if read >= min(stored + _PHOTOS_AT_ONCE, len(reader.source.listings)):
            for waiting, finish in pending.items():
                with refusable(waiting):
                    results[waiting] = finish()
            pending, stored = {}, read
        progress("Importing photos", read / len(reader.source.listings))
    return list(results.values())


def only_read(reader: PhotoReader, person: str, listings: Sequence[Listing]) -> PendingImport:
    """A dry run where there is no installation."""
    if (reading := reader.read(listings)) is None:
        return partial(Imported, person, Status.REFUSED)
    check_uses({face.use for face, _ in reading.new})
    photos = len({face.fingerprint for face, _ in reading.new})
    return partial(Imported, person, Status.ENROLLED, photos)
