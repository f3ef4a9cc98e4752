from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field
from rest_framework.exceptions import NotFound

from unlearning.face.people import Use
from vectorstore.base import MAX_DIMENSION
from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Base64, Body, Identifier, Paged, answers_of, decoded
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources import jobs
from vestige.api.resources.uploads import as_upload_data
from vestige.cases.evidence import check_photos
from vestige.connectors.photo_source import importable
from vestige.core.errors import ConflictError, InputError, UnknownSubjectError
from vestige.core.forms import one_line
from vestige.gallery import models as gallery
from vestige.gallery import sites
from vestige.gallery.identifiers import identifier_of, pseudonym_of
from vestige.intake.forms import PhotosForm, RecordsForm, ReferencesForm
from vestige.intake.training_lists import HandedList, Matching
from vestige.jobs.models import Job
from vestige.provenance.models import MAX_SOURCE_LENGTH
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.arrival.filing import nobody_under
from vestige.workflow.casework.overview import access_copy
from vestige.workflow.casework.overview.access_copy import CopyForm
from vestige.workflow.enrolment import leavers, queueing

routes = Routes("People")
MOST_PHOTOS = 50
_SOMEONE_ELSE = "An identifier that is only spelt like an erased person's is somebody else's."
_ModelId = Annotated[UUID | None, Field(description="Needed if several models are registered.")]
_Site = Annotated[str, Field(max_length=100, description="A site's system enrols for its own.")]
_Encoding = Annotated[str, Field(max_length=100, description="If not Unicode, such as cp1250.")]
_Copy: Any = body_for(CopyForm)


class Photo(Resource):
    id: UUID
    use: Use


class Person(Resource):
    id: UUID
    identifier: str | None
    state: Literal["enrolled", "restricted", "sealed", "destroying"]
    sites: list[str] = Field(description="Empty if they may be at any site.")
    photos: list[Photo] = Field(description="No route gives out the pictures themselves.")

    @classmethod
    def extras(cls, row: gallery.Person, call: Call) -> dict[str, object]:
        photos = [Photo.of(photo, call) for photo in row.photos.all()]
        own = sites.sites_of([row.id]) or []
        return {"identifier": identifier_of(row.id), "photos": photos, "sites": own}


class NewPhoto(Body):
    content: Base64
    use: Use = Field(
        default=Use.UNKNOWN,
        description="`enrolled` if the model was not trained on it, `train` if it was. `holdout` "
        "and `reference` are for the audit alone. Any but `unknown` needs `declared_in`.",
    )


class Enrolment(Body):
    identifier: Identifier
    photos: list[NewPhoto] = Field(default=[], max_length=MOST_PHOTOS)
    templates: list[Annotated[list[float], Field(max_length=MAX_DIMENSION)]] = Field(
        default=[],
        max_length=MOST_PHOTOS,
        description="Made by the model's live version. They replace those given before, but "
        "never another site's.",
    )
    site: _Site = ""
    model_id: _ModelId = None
    declared_in: str = Field(
        default="",
        max_length=MAX_SOURCE_LENGTH,
        description="Who says whether the model was trained on them. Certificates cite it.",
    )
    consent: str = Field(
        default="",
        max_length=1000,
        description="For somebody who was erased: where their new consent is on record.",
    )
    is_someone_else: bool = Field(default=False, description=_SOMEONE_ELSE)


class Lookup(Body):
    identifier: Identifier


class Removal(BaseModel):
    job_id: UUID | None = Field(
        description="It destroys their files. Null if they stay on record at another site."
    )


class Identifiers(Body):
    identifiers: list[Identifier] = Field(max_length=10_000)


class Exclusions(BaseModel):
    excluded: list[str]
    near_misses: list[str] = Field(
        description="Those of `excluded` that are only spelt almost like such a person's."
    )


class _Import(Body):
    model_id: _ModelId = None
    skip_unusable: bool = False
    near_misses_differ: bool = Field(default=False, description=_SOMEONE_ELSE)
    dry_run: bool = Field(default=False, description="Only say what it would change.")


class ArchiveImport(_Import):
    file: UUID = Field(description="The upload of a ZIP, with a folder for each person.")
    are_references: bool = False
    site: _Site = ""
    declared_in: str = Field(default="", description="Needed for reference people.")
    encoding: _Encoding = ""


class TableImport(_Import):
    file: UUID = Field(
        description="The upload of a table: `person`, and perhaps `site` and `template`."
    )
    encoding: _Encoding = ""


class SystemImport(_Import):
    system: str = Field(description="The name of a connected CompreFace.")


@routes.get("people/", Scope.READ_PEOPLE, gives=Person, order="id")
def list_people(call: Call, query: Paged) -> QuerySet[gallery.Person]:
    """List people"""
    return _people(call)


@routes.post("people/", Scope.WRITE_PEOPLE, gives=jobs.Job, status=202)
def enrol_person(call: Call, body: Enrolment) -> Job:
    """Enrol somebody, or add to their photos

    It needs neither photos nor templates. A worker does it, with all of the photos or none.
    The finished job has their `person_id`.
    """
    contents = [decoded(p.content, f"Photo {n}") for n, p in enumerate(body.photos, start=1)]
    check_photos(contents, most=MOST_PHOTOS)
    person_upload = queueing.PersonUpload(
        identifier=body.identifier,
        photos=[(photo.use, content) for photo, content in zip(body.photos, contents, strict=True)],
        templates=body.templates,
        site=body.site,
        consent=body.consent,
        is_someone_else=body.is_someone_else,
    )
    return queueing.enrol(
        actor=call.user,
        model=_model(body.model_id),
        person_upload=person_upload,
        declared_in=one_line(body.declared_in),
    )


@routes.post("people/lookup/", Scope.READ_PEOPLE, gives=Person, has_key=False)
def look_up_person(call: Call, body: Lookup) -> gallery.Person:
    """Find somebody by their identifier

    It is a POST so that the identifier stays out of addresses and logs. A 404 names any record
    whose identifier is spelt almost like it.
    """
    if person := _people(call).filter(pseudonym=pseudonym_of(body.identifier)).first():
        return person
    is_confined = sites.site_of(call.user)
    raise NotFound(
        "Your site has no such person." if is_confined else nobody_under(body.identifier)
    )


@routes.post("people/remove/", Scope.REMOVE_PEOPLE, gives=Removal, has_key=False)
def remove_leaver(call: Call, body: Lookup) -> Removal:
    """Remove somebody who has left

    It is no erasure: no model changes, no other system is told, and they may be enrolled again.
    With a retention period after leaving, it only notes that they left today.
    It gives 409 during a request, a legal hold or a restriction.
    """
    try:
        job = leavers.remove(actor=call.user, identifier=body.identifier)
    except UnknownSubjectError as error:
        raise NotFound(str(error)) from None
    return Removal(job_id=job and job.id)


@routes.post("people/copy/", Scope.HANDLE_REQUESTS, gives="application/zip", has_key=False)
def give_copy(call: Call, body: _Copy) -> HttpResponseBase:
    """Download a copy of what Vestige holds on somebody (Article 15)"""
    return access_copy.give(actor=call.user, **answers_of(CopyForm(body.as_form_data())))


@routes.get("people/<uuid:person_id>/", Scope.READ_PEOPLE, gives=Person)
def get_person(call: Call, person_id: UUID) -> gallery.Person:
    """Read a person"""
    return get_object_or_404(_people(call), id=person_id)


@routes.post("exclusions/", Scope.READ_PEOPLE, gives=Exclusions, has_key=False)
def check_exclusions(call: Call, body: Identifiers) -> Exclusions:
    """Say which of these people are erased or restricted, and must not be trained on

    A key that is limited to a site gets 403.
    """
    matching = Matching(HandedList(dict.fromkeys(body.identifiers, 0)))
    near = matching.nearly_barred
    found = {*matching.barred, *near}
    return Exclusions(
        excluded=[each for each in body.identifiers if each in found], near_misses=near
    )


@routes.post("imports/archive/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def import_archive(call: Call, body: ArchiveImport) -> Job:
    """Enrol the people of an uploaded archive"""
    model = str(_model(body.model_id).id)
    kind = ReferencesForm if body.are_references else PhotosForm
    form = kind(as_upload_data(body, "file") | {"model": model}, user=call.user)
    answers_of(form)
    return form.hand_over(call.user)


@routes.post("imports/table/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def import_table(call: Call, body: TableImport) -> Job:
    """Enrol the people of an uploaded table, without photos"""
    model = str(_model(body.model_id).id)
    answers_of(form := RecordsForm(as_upload_data(body, "file") | {"model": model}, user=call.user))
    return form.hand_over(call.user)


@routes.post("imports/system/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def import_system(call: Call, body: SystemImport) -> Job:
    """Enrol the people of a connected system"""
    return queueing.import_from(
        actor=call.user,
        system=importable(body.system),
        model=_model(body.model_id),
        **body.model_dump(include={"skip_unusable", "near_misses_differ", "dry_run"}),
    )


def _people(call: Call) -> QuerySet[gallery.Person]:
    people = gallery.Person.objects.exclude(state=gallery.Person.State.ENROLLING)
    return sites.seen_by(call.user, people).prefetch_related("photos")


def _model(model_id: UUID | None) -> RegisteredModel:
    if not (models := list(RegisteredModel.objects.recognisers())):
        raise ConflictError("Register a model first. Photos are enrolled with it.")
    if len(models := [model for model in models if model_id in (None, model.id)]) != 1:
        raise InputError("Give the model_id of the registered model to enrol with.")
    return models[0]
