"""Sites, connected tables and training sets."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, Paged, answers_of
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources import jobs
from vestige.connectors.forms import IndexingForm, SqlTableForm, TrainingSetForm
from vestige.jobs.models import Job
from vestige.organisation import models
from vestige.organisation.forms import NamedSiteForm, NewSiteForm, PlacementForm, SiteRenamingForm
from vestige.organisation.models import FILE_STORES, OutsideSystem, Way
from vestige.training_sets.index import Ruling
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.access import sites, systems
from vestige.workflow.training_sets import registering, unread

routes = Routes("Systems")
_SET = "training-sets/<int:set_id>/"
_NewSite: Any = body_for(NewSiteForm)
_Site: Any = body_for(NamedSiteForm)
_Renaming: Any = body_for(SiteRenamingForm)
_Placement: Any = body_for(PlacementForm)
_NewTable: Any = body_for(SqlTableForm)
_Indexing: Any = body_for(IndexingForm)
_NewSet: Any = body_for(TrainingSetForm)


class Site(Resource):
    name: str


class System(Resource):
    id: int
    name: str
    way: Way
    site: str = Field(description="Empty if it serves every site.")
    warning: str = Field(description="What was amiss when it was connected, if anything.")


class SetIndex(BaseModel):
    at: datetime
    people: int
    files: int
    faceless: int
    unfiled: int = Field(description="Photos in nobody's folder or row.")
    unread: int = Field(description="Files that cannot be read, whether or not they are ruled on.")
    erased: int = Field(description="People who are in it, though they were erased.")


class RegisteredSet(Resource):
    id: int
    name: str
    location: str
    manifest: str
    encoding: str
    model_id: UUID
    may_delete: bool
    is_ready: bool = Field(description="While it is not, no request is approved or certified.")
    index: SetIndex | None
    job_id: UUID | None = Field(description="Its latest indexing.")

    @classmethod
    def extras(cls, row: OutsideSystem, call: Call) -> dict[str, object]:
        found = TrainingSet(row)
        indexed, job = (
            None if found.details.is_stale else found.details.indexed,
            registering.last_job(found),
        )
        return found.details.model_dump(
            include={"manifest", "encoding", "model_id", "may_delete"}
        ) | {
            "location": row.address,
            "is_ready": found.is_ready,
            "index": indexed and dict(indexed) | {"erased": len(indexed.erased)},
            "job_id": job and job.id,
        }


class UnreadGroup(BaseModel):
    key: str = Field(description="It changes when the files do.")
    name: str = Field(description="Their top folder, or the one file.")
    names: list[str]
    ruling: Ruling | None


class UnreadGroups(BaseModel):
    results: list[UnreadGroup]


class UnreadRuling(Body):
    nobody: list[str] = Field(default=[], description="The keys of those that hold nobody.")
    unknown: list[str] = Field(
        default=[], description="The keys of those that stay, and that certificates must own up to."
    )


@routes.get("sites/", Scope.READ_MODELS, gives=Site, order="name")
def list_sites(call: Call, query: Paged) -> QuerySet[models.Site]:
    """List sites"""
    return models.Site.objects.all()


@routes.post("sites/", Scope.SYSTEMS, gives=Site, has_key=False)
def add_site(call: Call, body: _NewSite) -> models.Site:
    """Add a site, unless there is one of that name"""
    return sites.add(actor=call.user, **answers_of(NewSiteForm(body.as_form_data())))


@routes.post("sites/rename/", Scope.SYSTEMS)
def rename_site(call: Call, body: _Renaming) -> None:
    """Rename a site. Its people, systems and keys stay"""
    sites.rename(actor=call.user, **answers_of(SiteRenamingForm(body.as_form_data())))


@routes.post("sites/remove/", Scope.SYSTEMS)
def remove_site(call: Call, body: _Site) -> None:
    """Remove a site that has no system, deployment or key left"""
    sites.remove(actor=call.user, **answers_of(NamedSiteForm(body.as_form_data())))


@routes.post("sites/place/", Scope.SYSTEMS)
def place_at_site(call: Call, body: _Placement) -> None:
    """Say which site an outside system or a deployment belongs to"""
    sites.place(actor=call.user, **answers_of(PlacementForm(body.as_form_data())))


@routes.get("systems/", Scope.SYSTEMS, gives=System, order="id")
def list_systems(call: Call, query: Paged) -> QuerySet[OutsideSystem]:
    """List outside systems"""
    return OutsideSystem.objects.exclude(way__in=FILE_STORES)


@routes.post("systems/tables/", Scope.SYSTEMS, gives=System, has_key=False)
def connect_table(call: Call, body: _NewTable) -> OutsideSystem:
    """Connect a PostgreSQL table of templates

    Its host must be allowed. The same name again changes its settings.
    """
    answers = answers_of(SqlTableForm(body.as_form_data()))
    return systems.connect(actor=call.user, way=Way.SQL_TABLE, **answers)


@routes.get("training-sets/", Scope.WRITE_MODELS, gives=RegisteredSet, order="id")
def list_training_sets(call: Call, query: Paged) -> QuerySet[OutsideSystem]:
    """List training sets"""
    return TrainingSet.systems()


@routes.post("training-sets/", Scope.WRITE_MODELS, gives=jobs.Job, status=202, has_key=False)
def register_training_set(call: Call, body: _NewSet) -> Job:
    """Register a training set where it lies, and index it"""
    answers = answers_of(TrainingSetForm(body.as_form_data()))
    return registering.register(actor=call.user, **answers)


@routes.post(f"{_SET}index/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def index_training_set(call: Call, set_id: int, body: _Indexing) -> Job:
    """Index what has changed in a training set"""
    found = TrainingSet.get_or_404(set_id)
    answers = answers_of(IndexingForm(body.as_form_data()))
    return registering.index(actor=call.user, training_set=found, **answers)


@routes.get(f"{_SET}unread/", Scope.WRITE_MODELS, gives=UnreadGroups)
def list_unread_files(call: Call, set_id: int) -> UnreadGroups:
    """List the files of a training set that could hold anybody"""
    groups = unread.groups_in(TrainingSet.get_or_404(set_id))
    return UnreadGroups(
        results=[UnreadGroup.model_validate(g, from_attributes=True) for g in groups]
    )


@routes.post(f"{_SET}unread/rule/", Scope.WRITE_MODELS)
def rule_on_unread_files(call: Call, set_id: int, body: UnreadRuling) -> None:
    """Say whether those files hold anybody"""
    unread.rule(actor=call.user, training_set=TrainingSet.get_or_404(set_id), **body.model_dump())


@routes.delete(_SET, Scope.WRITE_MODELS)
def remove_training_set(call: Call, set_id: int) -> None:
    """Forget a training set. Its files stay as they are"""
    registering.remove(actor=call.user, training_set=TrainingSet.get_or_404(set_id))
