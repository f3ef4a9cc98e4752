"""What an import does with one person, in an installation."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from django.db import transaction

from unlearning.face.manifest import Listing
from unlearning.face.people import Use
from unlearning.progress import Progress
from vestige.cases.models import Case
from vestige.core.errors import ErasedError, VestigeError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.gallery.sites import checked_site, limit
from vestige.gallery.vault import Vault
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_import import Imported, PendingImport, Status
from vestige.intake.photo_reader import PhotoReader, Reading, remark_on
from vestige.intake.record_file import RecordRow
from vestige.intake.training_lists import checked_citation
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.provenance import record as provenance
from vestige.provenance.near_misses import others_like
from vestige.provenance.queries import record_of
from vestige.registry.models import ModelVersion
from vestige.workflow.enrolment.consent import check_may_enrol
from vestige.workflow.enrolment.declarations import Said
from vestige.workflow.enrolment.enroller import Enroller

_KEPT_APART = (
    "The identifier is spelt almost like another on record, or in a training list. They are kept "
    "apart, and either counts as perhaps trained on if a list names the other."
)


@dataclass(frozen=True)
class Enrolling:
    """`returning` names erased people, and `consent` cites their new consent.

    With `near_misses_differ`, nobody whose identifier is only like an erased person's is them.
    """

    enroller: Enroller
    declared_in: str
    dry_run: bool
    returning: Collection[str] = ()
    consent: str = ""
    near_misses_differ: bool = False
    site: str = ""
    source: str = ""

    def __call__(
        self, reader: PhotoReader, person: str, listings: Sequence[Listing]
    ) -> PendingImport:
        pseudonym, said = pseudonym_of(person), Said(person, {listing.use for listing in listings})
        if said.offered - {Use.UNKNOWN}:
            checked_citation(self.declared_in)
        stored = Person.objects.filter(pseudonym=pseudonym, state=Person.State.ENROLLED).first()
        if Use.REFERENCE in said.offered and (why := _is_no_stranger(pseudonym, stored)):
            reader.remarks.errors.append(remark_on(listings[0], why))
            return partial(Imported, person, Status.REFUSED)
        if said.is_trained:  # Whatever becomes of their photos, the model has learnt from them.
            self._declare(reader, listings[0], said)
        try:
            check_may_enrol(
                person, self._consent_of(person), is_someone_else=self.near_misses_differ
            )
        except ErasedError as error:
            reader.remarks.warnings.append(remark_on(listings[0], f"Passed over. {error}"))
            return partial(Imported, person, Status.ERASED)
        if stored is None and others_like([person])[person].undecided:
            reader.remarks.warnings.append(remark_on(listings[0], _KEPT_APART))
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
        if stored and not said.is_trained:
            on_file = {uses.get(photo, Use(photo.use)) for photo in held.values()}
            self._declare(reader, listings[0], replace(said, stored=on_file))
        if not self.dry_run:
            self.enroller.embedder.expect(face for face, _ in reading.new)
        return partial(self._store, person, stored, reading, changed)

    def _declare(self, reader: PhotoReader, listing: Listing, said: Said) -> None:
        """Also says so if that changes the membership of somebody who is on record."""
        version, pseudonym = self.enroller.version, pseudonym_of(said.identifier)
        if any(kind.objects.filter(pseudonym=pseudonym).exists() for kind in (Person, Case)):
            before, after = (membership.status for membership in said.foresee(version))
            if before != after:
                change = f"For {version}, they go from {before.wording} to {after.wording}."
                reader.remarks.warnings.append(remark_on(listing, change))
        if not self.dry_run:
            said.declare(version, self.declared_in)

    def _store(
        self, person: str, stored: Person | None, reading: Reading, changed: Mapping[Photo, Use]
    ) -> Imported:
        if stored and changed:
            self.enroller.change_uses(stored, changed, dry_run=self.dry_run)
        added = self.enroller.take(
            identifier=person,
            photos=reading.new,
            declared_in=self.declared_in,
            consent=self._consent_of(person),
            is_someone_else=self.near_misses_differ,
            site=self.site,
            source=self.source,
            dry_run=self.dry_run,
        )
        if stored and self.site and not self.dry_run:
            _limit_sites(person)
        if stored is None:
            return Imported(person, Status.ENROLLED, added)
        return Imported(person, Status.UPDATED if added or changed else Status.UNCHANGED, added)

    def _consent_of(self, person: str) -> str:
        return self.consent if person in self.returning else ""


def _is_no_stranger(pseudonym: str, stored: Person | None) -> str:
    """Why they cannot be a reference person, if they cannot."""
    if stored and not stored.photos.filter(use=Use.REFERENCE).exists():
        return (
            "They are enrolled, and a reference person is never recognised. Leave them out, or "
            "first remove them as a leaver."
        )
    record = record_of(pseudonym)
    for version in ModelVersion.objects.filter(state=ModelVersion.State.LIVE):
        if record.membership(version.sha256, pseudonym).status is provenance.Status.TRAINED:
            return f"{version} was trained on them, so they are no stranger to it."
    return ""


def import_records(
    enroller: Enroller,
    rows: Sequence[RecordRow],
    remarks: Remarks,
    progress: Progress,
    *,
    dry_run: bool,
    near_misses_differ: bool,
) -> list[Imported]:
    """Somebody has a row for each of their sites or templates."""
    people: dict[str, list[RecordRow]] = {}
    for row in rows:
        people.setdefault(row.person, []).append(row)
    results = []
    for done, (person, theirs) in enumerate(people.items(), start=1):
        stored = Person.objects.filter(pseudonym=pseudonym_of(person), state=Person.State.ENROLLED)
        status = Status.UPDATED if stored.exists() else Status.ENROLLED
        try:
            for site in (named := sorted({checked_site(row.site) for row in theirs})):
                enroller.take_without_photos(
                    identifier=person,
                    templates=[row.template for row in theirs if row.template],
                    is_someone_else=near_misses_differ,
                    site=site,
                    dry_run=dry_run,
                )
            if all(named) and not dry_run:
                _limit_sites(person)
        except ErasedError as error:
            remarks.warnings.append(Remark(f"Passed over. {error}", theirs[0].line))
            status = Status.ERASED
        except VestigeError as error:
            remarks.errors.append(Remark(str(error), theirs[0].line))
            status = Status.REFUSED
        results.append(Imported(person, status))
        progress("Importing records", done / len(people))
    return results


@transaction.atomic
def _limit_sites(identifier: str) -> None:
    """Staff may say where somebody is who had no site. A site's own system cannot."""
    person = Person.objects.select_for_update().filter(pseudonym=pseudonym_of(identifier)).first()
    if person and limit(person):
        ledger.append(Action.PERSON_SITES_LIMITED, person=str(person.id))
