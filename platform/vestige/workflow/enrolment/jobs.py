"""Enrol one person who was sent by the API, or the people of an archive or a connected system."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearning.face.people import Use
from vestige.connectors import photo_source
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake import photo_sources, uploads
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_import import Imported, import_people
from vestige.intake.photo_reader import PhotoReader
from vestige.intake.photo_sources import PhotoSource
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger.models import Entry
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.enrolment.importer import Enrolling
from vestige.workflow.enrolment.parcels import Parcel

_SWITCHES = ("model.admitted", "model.rolled_back")


def enrol(lease: Lease) -> None:
    """All of the photos or none. One that is stored already counts once."""
    given = lease.job.settings
    parcel = Parcel.read(given["parcel"])
    lease.report("Reading the photos", 0)
    with enroller_for(lease.job) as enroller:
        added = enroller.take(
            identifier=parcel.identifier,
            photos=enroller.read([Upload(content, use) for use, content in parcel.photos]),
            declared_in=given["declared_in"],
            consent=parcel.consent,
            is_someone_else=parcel.is_someone_else,
        )
    person = Person.objects.filter(pseudonym=pseudonym_of(parcel.identifier)).first()
    with lease.ending(outcome=f"Photos added: {added}."):
        Job.objects.filter(id=lease.job.id).update(person_id=person.id if person else None)


def enroller_for(job: Job) -> Enroller:
    """What it says of who was trained on is of the version that was live when it was asked for."""
    model = RegisteredModel.objects.get(id=job.settings["model"])
    switches = Entry.objects.filter(action__in=_SWITCHES, at__gt=job.created_at)
    switched_to = [json.loads(entry.details)["sha256"] for entry in switches]
    speaks = job.settings.get("declared_in") or job.kind == Job.Kind.IMPORT
    if speaks and model.versions.filter(sha256__in=switched_to).exists():
        raise ConflictError(f"{model} was replaced while this waited. Check it, and send it again.")
    return Enroller(model.live)


def import_photos(lease: Lease) -> None:
    remarks, people = Remarks(), list[Imported]()
    try:
        people = _import(lease, remarks)
    except InputError as error:
        # It may name somebody, which a job's own error must not.
        remarks.errors.append(Remark(str(error)))
    if remarks.errors or remarks.warnings:
        uploads.keep_remarks(lease.job, remarks)
    counts = Counter(person.status.value for person in people)
    outcome = "People: " + (", ".join(f"{n:,} {what}" for what, n in counts.items()) or "none")
    if lease.job.settings.get("dry_run"):
        outcome += ". This was only a check, and nothing was changed"
    cause = f"Errors: {len(remarks.errors):,}. Mend them, and import again." * bool(remarks.errors)
    with lease.ending(Job.State.FAILED if cause else Job.State.DONE, cause, f"{outcome}."):
        pass


def _import(lease: Lease, remarks: Remarks) -> list[Imported]:
    given = lease.job.settings
    with (
        _source(given, remarks) as source,
        enroller_for(lease.job) as enroller,
    ):
        reader = PhotoReader(source, enroller.align, remarks, given["skip_unusable"])
        take = Enrolling(
            enroller,
            given.get("declared_in") or source.citation,
            dry_run=given.get("dry_run", False),
            near_misses_differ=given.get("near_misses_differ", False),
        )
        return import_people(reader, take, lease.report)


@contextmanager
def _source(given: Mapping[str, Any], remarks: Remarks) -> Iterator[PhotoSource]:
    if "system" in given:
        yield photo_source.source_of(photo_source.importable(given["system"]), remarks)
        return
    with (
        uploads.opened(given["file"]) as file,
        photo_sources.in_archive(file, Path("The upload"), remarks) as source,
    ):
        if given["are_references"]:
            source = replace(
                source, listings=[replace(x, use=Use.REFERENCE) for x in source.listings]
            )
        yield source
