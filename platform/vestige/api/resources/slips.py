"""Corrections of what was put on record by mistake."""

from uuid import UUID

from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.inputs import Body, answers_of
from vestige.api.operations import Call, Routes
from vestige.organisation.models import FILE_STORES, OutsideSystem
from vestige.registry.models import Deployment, ModelVersion
from vestige.workflow.registry import slips

routes = Routes("Corrections")


class NewSlip(Body):
    reason: str = Field(description="It stays on the ledger for good, so name nobody.")


class VersionSlip(NewSlip):
    version_id: UUID = Field(description="The one that the deployment never had.")


class SlipDecision(Body):
    is_approved: bool


class Slips(BaseModel):
    results: list[slips.Slip]


@routes.post(
    "slips/deployments/<uuid:deployment_id>/", Scope.DEPLOYMENTS, gives=Slips, has_key=False
)
def report_wrong_version(call: Call, deployment_id: UUID, body: VersionSlip) -> Slips:
    """Report that a deployment never had a version that is on record for it"""
    given = {
        "deployment": get_object_or_404(Deployment, id=deployment_id),
        "version": get_object_or_404(ModelVersion, id=body.version_id),
        **answers_of(slips.SlipForm(body.as_form_data())),
    }
    return Slips(results=[slips.report_version(actor=call.user, **given)])


@routes.post("slips/folders/<int:folder_id>/", Scope.DEPLOYMENTS, gives=Slips, has_key=False)
def report_wrong_folder(call: Call, folder_id: int, body: NewSlip) -> Slips:
    """Report that a training set, or a folder of checkpoints, was registered by mistake"""
    system = get_object_or_404(OutsideSystem, pk=folder_id, way__in=FILE_STORES)
    answers = answers_of(slips.SlipForm(body.as_form_data()))
    return Slips(results=[slips.report_folder(actor=call.user, system=system, **answers)])


@routes.get("slips/", Scope.DEPLOYMENTS, gives=Slips)
def list_slips(call: Call) -> Slips:
    """List the corrections that wait for an officer"""
    return Slips(results=slips.waiting())


@routes.post("slips/<int:number>/decide/", Scope.HANDLE_REQUESTS)
def decide_slip(call: Call, number: int, body: SlipDecision) -> None:
    """Approve or decline a correction that somebody else reported"""
    slips.decide(actor=call.user, number=number, is_approved=body.is_approved)
