"""What a deployment's own key can do: fetch its release, and confirm it."""

from datetime import date
from uuid import UUID

from django.http import HttpResponseBase
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.operations import Call, Routes
from vestige.api.resources.deployments import DeploymentConfirmation
from vestige.workflow.registry import deployments, releases

routes = Routes("Releases")


class Offer(BaseModel):
    deployment_id: UUID
    model: str
    runs: int = Field(description="The version that it last confirmed.")
    version: int | None = Field(description="The one to change to. Null if there is none now.")
    sha256: str | None = Field(description="Of its own build, if it runs one.")
    build: str = Field(description="Its name. A version is offered once that is attached.")
    has_new_key: bool = Field(description="Templates must be migrated when it changes.")
    next_release: date | None = Field(description="Set while a newer version is withheld.")


@routes.get("release/", Scope.RELEASE, gives=Offer)
def get_release(call: Call) -> Offer:
    """Ask whether there is a version to change to"""
    deployment = releases.deployment_of(call.user)
    model = deployment.version.model
    withheld_until, live = releases.offered_on(model), model.live
    sha256 = live.sha256_of(deployment.build)
    offered = None if withheld_until or live == deployment.version or not sha256 else live
    return Offer(
        deployment_id=deployment.id,
        model=model.name,
        runs=deployment.version.number,
        version=offered and offered.number,
        sha256=sha256 if offered else None,
        build=deployment.build,
        has_new_key=bool(offered and releases.keys_to_apply(deployment)),
        next_release=withheld_until,
    )


@routes.get("release/manifest/", Scope.RELEASE, gives="application/octet-stream")
def download_release_manifest(call: Call) -> HttpResponseBase:
    """Download the release's signed manifest

    `vestige verify` checks it, and the weights against it, offline.
    """
    version = releases.on_offer(releases.deployment_of(call.user).version.model)
    return releases.manifest_download(version)


@routes.post("release/weights/", Scope.RELEASE, gives="application/octet-stream", has_key=False)
def download_release(call: Call) -> HttpResponseBase:
    """Download the release

    A deployment that runs an attached build gets that. From then on it counts as having it.
    """
    return releases.fetch(actor=call.user, deployment=releases.deployment_of(call.user))


@routes.post("release/confirm/", Scope.RELEASE)
def confirm_release(call: Call, body: DeploymentConfirmation) -> None:
    """Confirm what the deployment now runs"""
    deployment = releases.deployment_of(call.user)
    deployments.confirm(actor=call.user, deployment=deployment, **body.as_form_data())
