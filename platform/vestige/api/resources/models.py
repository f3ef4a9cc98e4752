"""Models and their versions."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field, JsonValue

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, Day, Paged, answers_of, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources import jobs
from vestige.api.resources.uploads import as_upload_data
from vestige.core.errors import ConflictError
from vestige.intake.forms import UploadForm
from vestige.jobs.models import Job
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow.registry import (
    actions,
    dossiers,
    forms,
    list_jobs,
    new_keys,
    releases,
    table_keys,
    versions,
)
from vestige.workflow.registry.declarations import ListPreview

routes = Routes("Models")
VersionState = Annotated[str, one_of(ModelVersion.State)]
_MODEL, _VERSION = "models/<uuid:model_id>/", "versions/<uuid:version_id>/"
_Form = TypeVar("_Form", bound=UploadForm)
_OR_A_JOB: Any = {"other_status": 202, "other_gives": jobs.Job}
_Result = TypeVar("_Result")
_UPLOADS = ("file", "base", "manifest")
_Manifest: Any = body_for(forms.CheckForm)
_TrainingDeclaration: Any = body_for(forms.TrainingDeclarationForm, "declared_in")
_Admission: Any = body_for(forms.AdmissionForm, "declared_in")
_Registration: Any = body_for(forms.RegistrationForm)
_NewGenerator: Any = body_for(forms.GeneratorForm)
_ErasureDefaults: Any = body_for(forms.ErasureDefaultsForm)
_KeyConfirmation: Any = body_for(forms.KeyConfirmationForm)
_Threshold: Any = body_for(forms.ThresholdForm)
_Build: Any = body_for(forms.BuildForm)
_ReleaseDay: Any = body_for(forms.ReleaseDayForm)
_BaseModelFile: Any = body_for(forms.BaseForm)


class TableName(Body):
    system: str


class WeightsHold(Body):
    until: Day


class AttachedBuild(BaseModel):
    sha256: str
    is_told_apart: bool = Field(description="From a build of the version before, by a test.")


class Version(Resource):
    id: UUID
    model_id: UUID
    number: int
    parent_id: UUID | None
    state: VersionState
    origin: ModelVersion.Origin
    sha256: str
    declared_in: str
    builds: dict[str, AttachedBuild]
    held_until: date | None
    created_at: datetime
    has_new_key: bool = Field(description="Templates from before it must be migrated.")
    key_waits_for: list[str] = Field(description="Those that have yet to confirm a migration.")
    key_destroyed_at: datetime | None

    @classmethod
    def extras(cls, row: ModelVersion, call: Call) -> dict[str, object]:
        return {"has_new_key": bool(row.key_space), "key_waits_for": new_keys.waiting_for(row)}


class Model(Resource):
    id: UUID
    name: str
    format: str
    is_generator: bool
    search: Literal["1:1", "1:N"] | None = Field(description="Null for a generator.")
    profile: dict[str, JsonValue]
    obstacle: str = Field(description="Why it cannot be changed, if that is so.")
    base_sha256: str
    is_reindexing: bool
    default_method: str = Field(description="For a recogniser, where an approval names none.")
    is_in_shards: bool = Field(description="Whether people can be erased from it exactly.")
    renews_key: bool
    has_no_training_set: bool
    has_no_checkpoints: bool
    release_day: date | None
    release_weeks: int
    next_release: date | None = Field(description="Set while deployments are not offered `live`.")
    live: Version

    @classmethod
    def extras(cls, row: RegisteredModel, call: Call) -> dict[str, object]:
        live, day = Version.of(row.live, call), releases.offered_on(row)
        return {
            "live": live,
            "search": row.search or None,
            "next_release": day,
            "default_method": row.usual_method,
        }


@routes.get("models/", Scope.READ_MODELS, gives=Model, order="name")
def list_models(call: Call, query: Paged) -> QuerySet[RegisteredModel]:
    """List models"""
    return RegisteredModel.objects.all()


@routes.post("models/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def register_model(call: Call, body: _Registration) -> Job:
    """Register a face recogniser"""
    form = _checked(forms.RegistrationForm, call, body)
    return actions.hand_over(call.user, Job.Kind.REGISTER, None, form)


@routes.post("models/preview/", Scope.WRITE_MODELS, gives=ListPreview, has_key=False, **_OR_A_JOB)
def preview_registration(call: Call, body: _Registration) -> ListPreview | Job:
    """See what a registration's training list would change

    A list of over 250 kB gets a job, whose `preview/` then has the answer.
    """
    return _preview(call, None, _checked(forms.RegistrationForm, call, body))


@routes.post("models/generators/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def register_generator(call: Call, body: _NewGenerator) -> Job:
    """Register an image generator"""
    form = _checked(forms.GeneratorForm, call, body)
    return actions.hand_over(call.user, Job.Kind.GENERATOR, None, form)


@routes.post("models/check-manifest/", Scope.WRITE_MODELS, has_key=False, **_OR_A_JOB)
def check_manifest(call: Call, body: _Manifest) -> Job | None:
    """Check a training manifest

    It gives 409 if the manifest lists anybody who is erased or restricted, or has a near miss.
    One of over 250 kB gets a job, which then fails.
    """
    return _answer(call, actions.check_manifest(call.user, _checked(forms.CheckForm, call, body)))


@routes.get("jobs/<uuid:job_id>/preview/", Scope.WRITE_MODELS, gives=ListPreview)
def get_preview(call: Call, job_id: UUID) -> ListPreview:
    """Read the preview that your job has made

    It names people, so it is kept for a week, or until the next erasure.
    """
    call.require(Scope.READ_PEOPLE)
    job = get_object_or_404(Job, id=job_id, kind=Job.Kind.PREVIEW, requested_by=call.user)
    return list_jobs.preview_made_by(job)


@routes.get(_MODEL, Scope.READ_MODELS, gives=Model)
def get_model(call: Call, model_id: UUID) -> RegisteredModel:
    """Read a model"""
    return get_object_or_404(RegisteredModel, id=model_id)


@routes.get(f"{_MODEL}versions/", Scope.READ_MODELS, gives=Version, order="-number")
def list_versions(call: Call, model_id: UUID, query: Paged) -> QuerySet[ModelVersion]:
    """List a model's versions, the newest first"""
    return get_model(call, model_id).versions.all()


@routes.post(f"{_MODEL}versions/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def admit_version(call: Call, model_id: UUID, body: _Admission) -> Job:
    """Admit a freshly trained version

    Give `base`, or else `from_scratch`. It goes live, and the present weights are destroyed
    unless they are held.
    """
    model, form = get_model(call, model_id), _checked(forms.AdmissionForm, call, body)
    return actions.hand_over(call.user, Job.Kind.ADMIT, model, form)


@routes.post(
    f"{_MODEL}versions/preview/", Scope.WRITE_MODELS, gives=ListPreview, has_key=False, **_OR_A_JOB
)
def preview_admission(call: Call, model_id: UUID, body: _Admission) -> ListPreview | Job:
    """See what an admission's training list would change

    A list of over 250 kB gets a job, whose `preview/` then has the answer.
    """
    return _preview(call, get_model(call, model_id), _checked(forms.AdmissionForm, call, body))


@routes.post(f"{_MODEL}base/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def give_base(call: Call, model_id: UUID, body: _BaseModelFile) -> Job:
    """Give a model a base model"""
    model, form = recogniser(model_id), _checked(forms.BaseForm, call, body)
    return actions.hand_over(call.user, Job.Kind.BASE, model, form)


@routes.post(f"{_MODEL}declare/", Scope.WRITE_MODELS, **_OR_A_JOB)
def declare_training(call: Call, model_id: UUID, body: _TrainingDeclaration) -> Job | None:
    """Declare who a model was trained on

    A list of over 250 kB gets a job, and is in force once that is done.
    """
    form = _checked(forms.TrainingDeclarationForm, call, body, model=recogniser(model_id))
    return _answer(call, actions.declare(call.user, form))


@routes.post(
    f"{_MODEL}declare/preview/", Scope.WRITE_MODELS, gives=ListPreview, has_key=False, **_OR_A_JOB
)
def preview_declaration(
    call: Call, model_id: UUID, body: _TrainingDeclaration
) -> ListPreview | Job:
    """See what a declaration would change

    A list of over 250 kB gets a job, whose `preview/` then has the answer.
    """
    model = recogniser(model_id)
    return _preview(call, model, _checked(forms.TrainingDeclarationForm, call, body, model=model))


@routes.post(
    f"{_VERSION}download/", Scope.WRITE_MODELS, gives="application/octet-stream", has_key=False
)
def download_weights(call: Call, version_id: UUID) -> HttpResponseBase:
    """Download the live version, or a candidate

    Each download goes on the ledger. Record where you put it as a deployment.
    """
    return actions.weights(call.user, _version(version_id))


@routes.post(f"{_MODEL}defaults/", Scope.WRITE_MODELS)
def set_erasure_defaults(call: Call, model_id: UUID, body: _ErasureDefaults) -> None:
    """Choose how people are erased from a recogniser"""
    model = recogniser(model_id)
    now = {name: getattr(model, name) for name in ("renews_key", "has_no_training_set")}
    form = forms.ErasureDefaultsForm(now | body.as_form_data())
    actions.set_defaults(actor=call.user, model=model, **answers_of(form))


@routes.post(f"{_MODEL}threshold/", Scope.WRITE_MODELS)
def correct_threshold(call: Call, model_id: UUID, body: _Threshold) -> None:
    """Correct a recogniser's match threshold"""
    answers = answers_of(forms.ThresholdForm(body.as_form_data()))
    actions.set_threshold(actor=call.user, model=recogniser(model_id), **answers)


@routes.post(f"{_MODEL}release-day/", Scope.WRITE_MODELS)
def set_release_day(call: Call, model_id: UUID, body: _ReleaseDay) -> None:
    """Gather a model's erasures for a release day, or stop that"""
    answers = answers_of(forms.ReleaseDayForm({"release_weeks": 1} | body.as_form_data()))
    releases.set_release_day(actor=call.user, model=get_model(call, model_id), **answers)


@routes.get(f"{_VERSION}manifest/", Scope.READ_MODELS, gives="application/octet-stream")
def download_manifest(call: Call, version_id: UUID) -> HttpResponseBase:
    """Download a released version's signed manifest"""
    return releases.manifest_download(_version(version_id))


@routes.get(f"{_VERSION}dossier/", Scope.READ_REPORTS, gives="application/octet-stream")
def download_dossier(call: Call, version_id: UUID) -> HttpResponseBase:
    """Download a released version's signed dossier"""
    return dossiers.as_download(_version(version_id))


@routes.post(f"{_VERSION}builds/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def attach_build(call: Call, version_id: UUID, body: _Build) -> Job:
    """Check a quantised build of a candidate or of the live version, and attach it"""
    version, form = _version(version_id), _checked(forms.BuildForm, call, body)
    return actions.hand_over_build(call.user, version, form)


@routes.post(f"{_VERSION}key/migrate/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def migrate_table(call: Call, version_id: UUID, body: TableName) -> Job:
    """Migrate a connected table's templates to a version's new key

    Stop whatever writes to the table first. The job confirms the migration.
    """
    return table_keys.request(actor=call.user, version=_version(version_id), system=body.system)


@routes.post(f"{_MODEL}new-key/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def renew_key(call: Call, model_id: UUID) -> Job:
    """Give a recogniser a new key, and erase nobody"""
    return new_keys.request(actor=call.user, model=recogniser(model_id))


@routes.post(f"{_VERSION}key/", Scope.WRITE_MODELS, gives="application/octet-stream", has_key=False)
def download_key(call: Call, version_id: UUID) -> HttpResponseBase:
    """Download a version's new key

    It is a square matrix in NumPy's format, and a migrated template is `old @ key`.
    """
    return new_keys.download(actor=call.user, version=_version(version_id))


@routes.post(f"{_VERSION}key/confirm/", Scope.DEPLOYMENTS)
def confirm_migration(call: Call, version_id: UUID, body: _KeyConfirmation) -> None:
    """Confirm that a system has migrated its templates

    The key is destroyed once the last has.
    """
    answers = answers_of(forms.KeyConfirmationForm(body.as_form_data()))
    new_keys.confirm(actor=call.user, version=_version(version_id), **answers)


@routes.post(f"{_VERSION}hold/", Scope.DEPLOYMENTS)
def hold_weights(call: Call, version_id: UUID, body: WeightsHold) -> None:
    """Keep a version's weights after it is replaced"""
    versions.hold(actor=call.user, version=_version(version_id), until=body.until)


@routes.post(f"{_VERSION}end-hold/", Scope.DEPLOYMENTS)
def end_weights_hold(call: Call, version_id: UUID) -> None:
    """End the hold on a version"""
    versions.end_hold(actor=call.user, version=_version(version_id))


@routes.post(f"{_VERSION}roll-back/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def roll_back(call: Call, version_id: UUID) -> Job:
    """Go back to a held version, unless it may hold somebody who was erased"""
    return versions.roll_back(actor=call.user, version=_version(version_id))


def recogniser(model_id: UUID) -> RegisteredModel:
    if (model := get_object_or_404(RegisteredModel, id=model_id)).is_generator:
        raise ConflictError("That is for face recognisers, and this is an image generator.")
    return model


def _version(version_id: UUID) -> ModelVersion:
    return get_object_or_404(ModelVersion, id=version_id)


def _preview(
    call: Call, model: RegisteredModel | None, form: forms.TrainingForm
) -> ListPreview | Job:
    call.require(Scope.READ_PEOPLE)  # It names them.
    return _answer(call, actions.preview(call.user, model, form))


def _answer(call: Call, result: _Result) -> _Result:
    if isinstance(result, Job):
        call.status = 202
    return result


def _checked(kind: type[_Form], call: Call, body: Body, **options: Any) -> _Form:
    answers_of(form := kind(as_upload_data(body, *_UPLOADS), user=call.user, **options))
    return form
