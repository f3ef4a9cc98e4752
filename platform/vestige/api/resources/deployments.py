"""Copies of a model outside Vestige."""

from datetime import datetime
from typing import Annotated, Any, ClassVar
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, Paged, answers_of, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.core.errors import InputError
from vestige.gallery.sites import ANYWHERE
from vestige.registry import models
from vestige.workflow.registry import deployments, forms

routes = Routes("Deployments")
DeploymentKind = Annotated[str, one_of(models.Deployment.Kind)]
_DEPLOYMENT = "deployments/<uuid:deployment_id>/"
_Retirement: Any = body_for(forms.RetirementForm)


class Deployment(Resource):
    route: ClassVar[str] = "api.get_deployment"

    id: UUID
    name: str
    kind: DeploymentKind
    version_id: UUID
    sha256: str
    build: str
    holds_templates: bool
    site: str
    is_behind: bool = Field(description="It has yet to confirm a newer version.")
    retired_at: datetime | None

    @classmethod
    def extras(cls, row: models.Deployment, call: Call) -> dict[str, object]:
        is_old = row.version.state == models.ModelVersion.State.SUPERSEDED
        return {"is_behind": is_old and not row.retired_at}


class NewDeployment(Body):
    name: str = Field(description="Certificates print it.")
    kind: DeploymentKind
    version_id: UUID
    build: str = Field(default="", description="The name of the attached build that it runs.")
    sha256: str = Field(default="", description="For any other build, that of its file.")
    contact: str = Field(default="", description="An address to tell when it must be replaced.")
    holds_templates: bool = False
    site: str = Field(default="", description="Empty if it serves every site.")


class DeploymentCorrection(Body):
    """Whatever is left out stays as it is."""

    name: str | None = None
    kind: DeploymentKind | None = None
    version_id: UUID | None = Field(default=None, description="Only an earlier one.")
    build: str | None = None
    sha256: str | None = None
    contact: str | None = None
    holds_templates: bool | None = None
    site: str | None = None


class Doubted(BaseModel):
    certificate_ids: list[UUID]


class DeploymentKey(BaseModel):
    key: str = Field(description="It is not stored, so it cannot be given again.")


class DeploymentConfirmation(Body):
    sha256: str = Field(description="Of the file that it now runs.")
    built_from: str = Field(default="", description="For an unattached build, its source's.")
    old_is_deleted: bool


@routes.get("deployments/", Scope.READ_MODELS, gives=Deployment, order="name")
def list_deployments(call: Call, query: Paged) -> QuerySet[models.Deployment]:
    """List deployments"""
    return _visible(call).select_related("version")


@routes.post("deployments/", Scope.DEPLOYMENTS, gives=Deployment, status=201)
def record_deployment(call: Call, body: NewDeployment) -> models.Deployment:
    """Record a deployment"""
    if (version := models.ModelVersion.objects.filter(id=body.version_id).first()) is None:
        raise InputError("There is no such version.")
    form = forms.DeploymentForm(body.as_form_data() | {"version": version.id}, model=version.model)
    return deployments.record(actor=call.user, **answers_of(form, {"version": "version_id"}))


@routes.get(_DEPLOYMENT, Scope.READ_MODELS, gives=Deployment)
def get_deployment(call: Call, deployment_id: UUID) -> models.Deployment:
    """Read a deployment"""
    return get_object_or_404(_visible(call), id=deployment_id)


@routes.post(f"{_DEPLOYMENT}correct/", Scope.DEPLOYMENTS)
def correct_deployment(call: Call, deployment_id: UUID, body: DeploymentCorrection) -> None:
    """Correct what is on record for a deployment"""
    deployment = get_deployment(call, deployment_id)
    given = forms.DeploymentForm.answers_for(deployment) | body.model_dump(exclude_none=True)
    given["version"] = body.version_id or deployment.version_id
    form = forms.DeploymentForm(given, model=deployment.version.model)
    answers = answers_of(form, {"version": "version_id"})
    deployments.correct(actor=call.user, deployment=deployment, **answers)


@routes.post(f"{_DEPLOYMENT}confirm/", Scope.DEPLOYMENTS)
def confirm_deployment(call: Call, deployment_id: UUID, body: DeploymentConfirmation) -> None:
    """Confirm what a deployment now runs"""
    deployment = get_deployment(call, deployment_id)
    deployments.confirm(actor=call.user, deployment=deployment, **body.as_form_data())


@routes.get("versions/<uuid:version_id>/doubts/", Scope.DEPLOYMENTS, gives=Doubted)
def preview_deployment(call: Call, version_id: UUID) -> Doubted:
    """Say which certificates a deployment of this version would put in doubt"""
    version = get_object_or_404(models.ModelVersion, id=version_id)
    return Doubted(certificate_ids=[case.id for case in deployments.certificates_against(version)])


@routes.post(f"{_DEPLOYMENT}retire/", Scope.DEPLOYMENTS)
def retire_deployment(call: Call, deployment_id: UUID, body: _Retirement) -> None:
    """Retire a deployment"""
    deployment = get_deployment(call, deployment_id)
    deployments.retire(actor=call.user, deployment=deployment, is_deleted=bool(body.is_deleted))


@routes.post(f"{_DEPLOYMENT}key/", Scope.WRITE_MODELS, gives=DeploymentKey, has_key=False)
def issue_deployment_key(call: Call, deployment_id: UUID) -> DeploymentKey:
    """Give a deployment a key that can only fetch its release and confirm it

    Its last one stops working.
    """
    deployment = get_deployment(call, deployment_id)
    return DeploymentKey(key=deployments.issue_key(actor=call.user, deployment=deployment)[1])


def _visible(call: Call) -> QuerySet[models.Deployment]:
    every = models.Deployment.objects.all()
    return every.filter(site__in=(ANYWHERE, call.user.site)) if call.user.site else every
