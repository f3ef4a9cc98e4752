"""What the record says of everybody who is on file, for one version."""

from uuid import UUID

from vestige.gallery.models import Person
from vestige.provenance.queries import record_of
from vestige.provenance.record import Status
from vestige.registry.models import ModelVersion


def of_everybody(version: ModelVersion) -> dict[UUID, Status]:
    people = list(Person.objects.values_list("id", "pseudonym"))
    record = record_of(*(key for _, key in people))
    return {person: record.membership(version.sha256, key).status for person, key in people}


def held_by(version: ModelVersion) -> dict[str, Status]:
    everybody = of_everybody(version).items()
    return {str(person): status for person, status in everybody if status.may_hold}
