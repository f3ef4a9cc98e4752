from datetime import datetime
from typing import Annotated, ClassVar
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import Field

from vestige.accounts.models import Scope
from vestige.api.inputs import Paged, one_of
from vestige.api.operations import Call, Resource, Routes
from vestige.intake import uploads
from vestige.jobs import models

routes = Routes("Jobs")
JobKind = Annotated[str, one_of(models.Job.Kind)]
JobState = Annotated[str, one_of(models.Job.State)]


class Job(Resource):
    route: ClassVar[str] = "api.get_job"

    id: UUID
    kind: JobKind
    state: JobState
    stage: str
    progress: float
    outcome: str
    error: str
    request_id: UUID | None
    model_id: UUID | None
    person_id: UUID | None = Field(description="Whom it enrolled.")
    created_at: datetime
    remarks: list[str] = Field(
        description="What an import or an indexing said of files. It needs `models:write`."
    )

    @classmethod
    def extras(cls, row: models.Job, call: Call) -> dict[str, object]:
        is_told = row.kind in (models.Job.Kind.IMPORT, models.Job.Kind.INDEX) and call.may(
            Scope.WRITE_MODELS
        )
        said = uploads.remarks_of(row) if is_told else None
        remarks = [*said.errors, *said.warnings] if said else []
        return {"request_id": row.case_id, "remarks": list(map(str, remarks))}


class JobFilters(Paged):
    state: JobState | None = None
    request_id: UUID | None = None


@routes.get("jobs/", Scope.READ_JOBS, gives=Job, order="-created_at")
def list_jobs(call: Call, query: JobFilters) -> QuerySet[models.Job]:
    """List jobs, the newest first"""
    wanted = {"state": query.state, "case": query.request_id}
    return models.Job.objects.seen_by(call.user).filter(**{k: v for k, v in wanted.items() if v})


@routes.get("jobs/<uuid:job_id>/", Scope.READ_JOBS, gives=Job)
def get_job(call: Call, job_id: UUID) -> models.Job:
    """Read a job"""
    return get_object_or_404(models.Job.objects.seen_by(call.user), id=job_id)
