"""Enrol one person who was sent by the API, or the people of an archive or a connected system."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unlearning.face.people import Use
from unlearning.readers import tables
from vestige.connectors import photo_source
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake import photo_sources, uploads
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_import import Imported, import_people
from vestige.intake.photo_reader import PhotoReader
from vestige.intake.photo_sources import PhotoSource
from vestige.intake.record_file import read_records
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.registry.models import RegisteredModel
from vestige.training_sets.sets import source_key
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.enrolment.importer import Enrolling, import_records
from vestige.workflow.enrolment.queueing import PersonUpload

_SWITCHES = (Action.MODEL_ADMITTED, Action.MODEL_CONVERTED, Action.MODEL_ROLLED_BACK)


def enrol(lease: Lease) -> None:
    """All of the photos or none. One that is stored already counts once."""
    given = lease.job.settings
    person_upload = PersonUpload.read(given["parcel"])
    lease.report("Reading the photos", 0)
    about = person_upload.model_dump(include={"identifier", "consent", "is_someone_else", "site"})
    added = 0
    with enroller_for(lease.job) as enroller:
        take_record = partial(
            enroller.take_without_photos, templates=person_upload.templates, **about
        )
        take_record(dry_run=True)
        if photos := enroller.read([Upload(content, use) for use, content in person_upload.photos]):
            added = enroller.take(photos=photos, declared_in=given["declared_in"], **about)
        if person_upload.templates or not photos:
            take_record()
    person = Person.objects.filter(pseudonym=pseudonym_of(person_upload.identifier)).first()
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
    if given.get("is_table"):
        content = uploads.read(given["file"], limit=tables.MAX_BYTES)
        records = read_records(content, Path("The table"), remarks, given.get("encoding"))
        choices = {name: given[name] for name in ("dry_run", "near_misses_differ")}
        with enroller_for(lease.job) as enroller:
            return import_records(enroller, records, remarks, lease.report, **choices)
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
            site=given.get("site", ""),
            source=source_key("" if "system" in given else "an uploaded archive"),
        )
        return import_people(reader, take, lease.report)


@contextmanager
def _source(given: Mapping[str, Any], remarks: Remarks) -> Iterator[PhotoSource]:
    if "system" in given:
        yield photo_source.source_of(photo_source.importable(given["system"]), remarks)
        return
    with (
        uploads.opened(given["file"]) as file,
        photo_sources.in_archive(
            file, Path("The upload"), remarks, given.get("encoding")
        ) as source,
    ):
        if given["are_references"]:
            if member := next(
                (x for x in source.listings if x.use in (Use.TRAIN, Use.HOLDOUT)), None
            ):
                raise InputError(
                    f"Line {member.line} of the manifest says {member.use.value!r}, but reference "
                    "people are those on whom no model was trained."
                )
            source = replace(
                source, listings=[replace(x, use=Use.REFERENCE) for x in source.listings]
            )
        yield source
