"""What an import does with one person, in an installation."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from unlearning.face.manifest import Listing
from unlearning.face.people import Use
from vestige.errors import ErasedError
from vestige.gallery.consent import check_not_erased
from vestige.gallery.enrolment import Enroller
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.intake.photo_import import Imported, Status, Step
from vestige.intake.photo_reading import PhotoReader, Reading, remark_on


@dataclass(frozen=True)
class Enrolling:
    """`returning` names erased people, and `consent` cites their new consent."""

    enroller: Enroller
    declared_in: str
    dry_run: bool
    returning: Collection[str] = ()
    consent: str = ""

    def __call__(self, reader: PhotoReader, person: str, listings: Sequence[Listing]) -> Step:
        pseudonym = pseudonym_of(person)
        try:
            check_not_erased(pseudonym, self._consent_of(person))
        except ErasedError as error:
            reader.remarks.warnings.append(remark_on(listings[0], f"Passed over. {error}"))
            return partial(Imported, person, Status.ERASED)
        stored = Person.objects.filter(pseudonym=pseudonym, state=Person.State.ENROLLED).first()
        held = {
            hashlib.sha256(Vault(photo.person_id).read(photo.vault_name)).digest(): photo
            for photo in (stored.photos.all() if stored else ())
        }
        if (reading := reader.read(listings, held)) is None:
            return partial(Imported, person, Status.REFUSED)
        # Of two listings of one photo, the one that says it was trained on comes last, and counts.
        declared = sorted(reading.known, key=lambda known: known[1] is Use.TRAIN)
        uses = {held[digest]: use for digest, use in declared if use is not Use.UNKNOWN}
        changed = {photo: use for photo, use in uses.items() if photo.use != use}
        if not self.dry_run:
            self.enroller.embedder.expect(face for face, _ in reading.new)
        return partial(self._store, person, stored, reading, changed)

    def _store(
        self, person: str, stored: Person | None, reading: Reading, changed: Mapping[Photo, Use]
    ) -> Imported:
        if stored and changed:
            self.enroller.change_uses(
                stored, changed, declared_in=self.declared_in, dry_run=self.dry_run
            )
        added = self.enroller.take(
            identifier=person,
            photos=reading.new,
            declared_in=self.declared_in,
            consent=self._consent_of(person),
            dry_run=self.dry_run,
        )
        if stored is None:
            return Imported(person, Status.ENROLLED, added)
        return Imported(person, Status.UPDATED if added or changed else Status.UNCHANGED, added)

    def _consent_of(self, person: str) -> str:
        return self.consent if person in self.returning else ""
