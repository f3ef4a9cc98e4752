"""Corrections of what was put on record by mistake."""

from uuid import UUID

from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.inputs import Body, answers_of
from vestige.api.operations import Call, Routes
from vestige.core.errors import InputError
from vestige.organisation.models import FILE_STORES, OutsideSystem
from vestige.registry.models import Deployment, ModelVersion
from vestige.workflow.lineage import slips

routes = Routes("Corrections")


class NewSlip(Body):
    reason: str = Field(description="It stays on the ledger for good, so name nobody.")
    deployment_id: UUID | None = None
    version_id: UUID | None = Field(default=None, description="That the deployment never had.")
    folder_id: int | None = Field(
        default=None, ge=1, le=2**31 - 1, description="Or a training set, or a checkpoint folder."
    )


class SlipDecision(Body):
    is_approved: bool


class Slips(BaseModel):
    results: list[slips.Slip]


@routes.post("slips/", Scope.DEPLOYMENTS, gives=Slips, has_key=False)
def report_slip(call: Call, body: NewSlip) -> Slips:
    """Report that a deployment's version, or a folder, was put on record by mistake"""
    given = {"actor": call.user, **answers_of(slips.SlipForm({"reason": body.reason}))}
    if bool(body.folder_id) == bool(body.deployment_id and body.version_id):
        raise InputError("Give either `folder_id`, or both `deployment_id` and `version_id`.")
    if body.folder_id:
        system = get_object_or_404(OutsideSystem, pk=body.folder_id, way__in=FILE_STORES)
        return Slips(results=[slips.report_folder(system=system, **given)])
    deployment = get_object_or_404(Deployment, id=body.deployment_id)
    version = get_object_or_404(ModelVersion, id=body.version_id)
    return Slips(results=[slips.report_version(deployment=deployment, version=version, **given)])


@routes.get("slips/", Scope.DEPLOYMENTS, gives=Slips)
def list_slips(call: Call) -> Slips:
    """List the corrections that wait for an officer"""
    return Slips(results=slips.waiting())


@routes.post("slips/<int:number>/decide/", Scope.HANDLE_REQUESTS)
def decide_slip(call: Call, number: int, body: SlipDecision) -> None:
    """Approve or decline a correction that somebody else reported"""
    slips.decide(actor=call.user, number=number, is_approved=body.is_approved)
