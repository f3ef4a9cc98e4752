"""Enrol the people of a source, one at a time, so that a second run goes on where one stopped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from unlearning.errors import VestigeError
from unlearning.face.manifest import Listing
from unlearning.progress import Progress
from vestige.gallery.identifiers import checked_identifier
from vestige.gallery.uses import check_uses
from vestige.intake.photo_reading import PhotoReader, remark_on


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


Take = Callable[[PhotoReader, str, Sequence[Listing]], Imported]


def import_people(reader: PhotoReader, take: Take, progress: Progress) -> list[Imported]:
    people: dict[str, list[Listing]] = {}
    for listing in reader.source.listings:
        people.setdefault(listing.person, []).append(listing)
    results, done = [], 0
    for person, theirs in sorted(people.items()):
        try:
            results.append(take(reader, checked_identifier(person), theirs))
        except VestigeError as error:
            reader.remarks.errors.append(remark_on(theirs[0], str(error)))
            results.append(Imported(person, Status.REFUSED))
        done += len(theirs)
        progress("Importing photos", done / len(reader.source.listings))
    return results


def only_read(reader: PhotoReader, person: str, listings: Sequence[Listing]) -> Imported:
    """A dry run where there is no installation."""
    if (reading := reader.read(listings)) is None:
        return Imported(person, Status.REFUSED)
    check_uses({face.use for face, _ in reading.new})
    return Imported(person, Status.ENROLLED, len({face.fingerprint for face, _ in reading.new}))
