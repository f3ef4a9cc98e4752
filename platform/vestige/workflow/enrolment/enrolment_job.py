"""Enrol one person who was sent by the API, or add to their photos."""

import json

from vestige.core.errors import ConflictError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger.models import Entry
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.enroller import Enroller, Upload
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
