"""Ask a worker to enrol one person, or the people of a connected system."""

from typing import Self

from django.db import transaction
from pydantic import BaseModel, ConfigDict

from unlearning.face.people import Use
from vestige.accounts.models import Duty, User
from vestige.cases.anonymity import check_is_silent_on
from vestige.core.errors import InputError
from vestige.gallery.identifiers import checked_identifier, pseudonym_of
from vestige.gallery.sites import site_for
from vestige.intake import uploads
from vestige.intake.training_lists import checked_citation
from vestige.jobs.models import Job
from vestige.organisation.models import OutsideSystem
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.consent import check_may_enrol


class PersonUpload(BaseModel):
    """One person on their way to a worker. It names them, so it travels as an upload."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    identifier: str
    photos: list[tuple[Use, bytes]]
    consent: str = ""
    is_someone_else: bool = False
    templates: list[list[float]] = []
    site: str = ""

    @classmethod
    def read(cls, upload_id: str) -> Self:
        return cls.model_validate_json(uploads.read(upload_id, limit=uploads.MAX_BYTES))


@transaction.atomic
def enrol(
    *, actor: User, model: RegisteredModel, person_upload: PersonUpload, declared_in: str = ""
) -> Job:
    actor.require(Duty.ENROL)
    person_upload.identifier = checked_identifier(person_upload.identifier)
    person_upload.site = site_for(actor, person_upload.site)
    uses = {use for use, _ in person_upload.photos}
    if Use.UNKNOWN in uses and len(uses) > 1:
        raise InputError("Give the use of every photo, or of none.")
    if uses and Use.UNKNOWN not in uses:
        check_is_silent_on(
            [person_upload.identifier], checked_citation(declared_in), "The citation"
        )
    check_may_enrol(
        person_upload.identifier,
        person_upload.consent,
        is_someone_else=person_upload.is_someone_else,
    )
    pseudonym = pseudonym_of(person_upload.identifier)
    upload = str(
        uploads.whole(actor, person_upload.model_dump_json().encode(), pseudonym=pseudonym).id
    )
    settings = {"parcel": upload, "model": str(model.id), "declared_in": declared_in}
    return uploads.hand_over(actor, Job.Kind.ENROL, None, settings, [upload])


def import_from(
    *, actor: User, system: OutsideSystem, model: RegisteredModel, **choices: bool
) -> Job:
    settings = {"system": system.name, "model": str(model.id), **choices}
    return uploads.hand_over(actor, Job.Kind.IMPORT, None, settings, [])
