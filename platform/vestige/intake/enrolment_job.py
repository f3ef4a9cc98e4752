"""Enrol one person who was sent by the API, or add to their photos."""

from vestige.gallery.enrolment import Enroller, Upload
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake.enrolments import Parcel
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.registry.models import RegisteredModel


def enrol(lease: Lease) -> None:
    """All of the photos or none. One that is stored already counts once."""
    given = lease.job.settings
    parcel = Parcel.read(given["parcel"])
    lease.report("Reading the photos", 0)
    with Enroller(RegisteredModel.objects.get(id=given["model"]).live) as enroller:
        added = enroller.take(
            identifier=parcel.identifier,
            photos=enroller.read([Upload(content, use) for use, content in parcel.photos]),
            declared_in=given["declared_in"],
            consent=parcel.consent,
        )
    person = Person.objects.filter(pseudonym=pseudonym_of(parcel.identifier)).first()
    with lease.ending(outcome=f"Photos added: {added}."):
        Job.objects.filter(id=lease.job.id).update(person_id=person.id if person else None)
