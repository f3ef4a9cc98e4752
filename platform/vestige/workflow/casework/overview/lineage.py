"""Follow a person from the versions that learnt from them to what each deployment runs today."""

from datetime import datetime

from django.utils import timezone
from pydantic import BaseModel, Field

from vestige.cases.models import Case
from vestige.cases.plan import Declaration
from vestige.core.errors import ConflictError
from vestige.provenance.queries import record_of
from vestige.provenance.record import Membership
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.workflow.casework.planning import planner


class FollowedVersion(BaseModel):
    declaration: Declaration
    made_at: datetime
    origin: ModelVersion.Origin
    made_from: int | None
    is_live: bool
    is_kept: bool = Field(description="Whether Vestige still has its weights.")
    received_by: list[str]


class FollowedCopy(BaseModel):
    name: str
    runs: int = Field(description="The version that it last confirmed.")
    build: str
    confirmed_at: datetime | None
    may_hold: bool = Field(description="By what it runs, or has fetched since.")
    is_only_adjusted: bool
    retired_at: datetime | None


class FollowedModel(BaseModel):
    name: str
    versions: list[FollowedVersion]
    deployments: list[FollowedCopy]
    checkpoints: dict[str, int] = Field(
        description="By folder, the files that may hold them, as of its last census."
    )


class Lineage(BaseModel):
    at: datetime
    models: list[FollowedModel]


def lineage_of(case: Case) -> Lineage:
    """As the record stands. It leaves out training that they consented to after their erasure."""
    if not case.dealt_with_under.pseudonym or not case.verified_at:
        raise ConflictError("This request has not been confirmed and matched to a record.")
    case = case.dealt_with_under
    record = record_of(case.pseudonym)

    def membership(weights: str) -> Membership:
        return record.membership(weights, case.pseudonym, erased_at=case.closed_at)

    def version_of(version: ModelVersion) -> FollowedVersion:
        return FollowedVersion(
            declaration=planner.declaration(version, membership(version.sha256)),
            made_at=version.created_at,
            origin=ModelVersion.Origin(version.origin),
            made_from=version.parent.number if version.parent else None,
            is_live=version.state == ModelVersion.State.LIVE,
            is_kept=version.path.exists(),
            received_by=sorted({receipt.deployment.name for receipt in version.receipts.all()}),
        )

    def copy_of(deployment: Deployment) -> FollowedCopy:
        memberships = list(map(membership, (deployment.sha256, *deployment.fetched)))
        return FollowedCopy(
            name=deployment.name,
            runs=deployment.version.number,
            build=deployment.build,
            confirmed_at=max((receipt.at for receipt in deployment.receipts.all()), default=None),
            may_hold=any(each.may_hold for each in memberships),
            is_only_adjusted=any(each.is_only_adjusted for each in memberships),
            retired_at=deployment.retired_at,
        )

    def model_of(model: RegisteredModel) -> FollowedModel:
        versions = model.versions.filter(state__in=ModelVersion.RELEASED).order_by("number")
        copies = Deployment.objects.filter(version__model=model).order_by("name")
        return FollowedModel(
            name=model.name,
            versions=list(map(version_of, versions.prefetch_related("receipts__deployment"))),
            deployments=list(map(copy_of, copies.prefetch_related("receipts", "version"))),
            checkpoints={
                folder.name: len(folder.holding(record, lambda each: membership(each).may_hold))
                for folder in CheckpointFolder.all()
                if folder.details.model_id == model.id
            },
        )

    models = RegisteredModel.objects.order_by("name")
    named = (m for m in models if not m.is_generator or str(m.id) in case.generator_ids)
    return Lineage(at=timezone.now(), models=list(map(model_of, named)))
