"""What an import does with one person, in an installation."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unlearning.face.manifest import Listing
from vestige.errors import ErasedError
from vestige.gallery.enrolment import Enroller, check_not_erased
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.intake.photo_import import Imported, Status
from vestige.intake.photo_reading import PhotoReader, remark_on


@dataclass(frozen=True)
class Enrolling:
    """`returning` names erased people, and `consent` cites their new consent."""

    enroller: Enroller
    declared_in: str
    dry_run: bool
    returning: Collection[str] = ()
    consent: str = ""

    def __call__(self, reader: PhotoReader, person: str, listings: Sequence[Listing]) -> Imported:
        pseudonym, consent = pseudonym_of(person), self.consent * (person in self.returning)
        try:
            check_not_erased(pseudonym, consent)
        except ErasedError as error:
            reader.remarks.warnings.append(remark_on(listings[0], f"Passed over. {error}"))
            return Imported(person, Status.ERASED)
        held = {
            hashlib.sha256(Vault(photo.person_id).read(photo.vault_name)).digest()
            for photo in Photo.objects.filter(person__pseudonym=pseudonym)
        }
        is_new = not Person.objects.filter(
            pseudonym=pseudonym, state=Person.State.ENROLLED
        ).exists()
        if (photos := reader.read(listings, held)) is None:
            return Imported(person, Status.REFUSED)
        added = self.enroller.take(
            identifier=person,
            photos=photos,
            declared_in=self.declared_in,
            consent=consent,
            dry_run=self.dry_run,
        )
        if is_new:
            return Imported(person, Status.ENROLLED, added)
        return Imported(person, Status.EXTENDED if added else Status.UNCHANGED, added)
