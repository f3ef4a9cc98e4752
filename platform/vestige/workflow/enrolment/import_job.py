"""Enrol the people of an uploaded archive, or of a connected system."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.connectors import photo_source
from vestige.intake import photo_sources, uploads
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_import import Imported, import_people
from vestige.intake.photo_reader import PhotoReader
from vestige.intake.photo_sources import PhotoSource
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.workflow.enrolment.enrolment_job import enroller_for
from vestige.workflow.enrolment.importer import Enrolling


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
