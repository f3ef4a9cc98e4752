"""Folders of checkpoints and experiments."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import BaseModel

from vestige.accounts.models import Scope
from vestige.api.bodies import body_for
from vestige.api.inputs import Body, Paged, answers_of
from vestige.api.operations import Call, Resource, Routes
from vestige.api.resources import jobs
from vestige.api.resources.models import get_model
from vestige.connectors.forms import CheckpointFolderForm, PlacingForm
from vestige.jobs.models import Job
from vestige.organisation import services
from vestige.organisation.models import OutsideSystem
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.workflow.registry import actions
from vestige.workflow.training_sets import checkpoint_folders

routes = Routes("Checkpoints")
_FOLDER = "checkpoints/<int:folder_id>/"
_NewFolder: Any = body_for(CheckpointFolderForm)
_Placing: Any = body_for(PlacingForm)


class RegisteredFolder(Resource):
    id: int
    name: str
    location: str
    model_id: UUID
    listed_at: datetime | None

    @classmethod
    def extras(cls, row: OutsideSystem, call: Call) -> dict[str, object]:
        details = CheckpointFolder(row).details
        return details.model_dump(include={"model_id", "listed_at"}) | {"location": row.address}


class Checkpoints(BaseModel):
    results: list[checkpoint_folders.Checkpoint]


class NoneIsKept(Body):
    is_so: bool


@routes.get("checkpoints/", Scope.WRITE_MODELS, gives=RegisteredFolder, order="id")
def list_checkpoint_folders(call: Call, query: Paged) -> QuerySet[OutsideSystem]:
    """List folders of checkpoints"""
    return CheckpointFolder.systems()


@routes.post("checkpoints/", Scope.WRITE_MODELS, gives=jobs.Job, status=202, has_key=False)
def register_checkpoint_folder(call: Call, body: _NewFolder) -> Job:
    """Register a folder of checkpoints where it lies"""
    answers = answers_of(CheckpointFolderForm(body.as_form_data()))
    return checkpoint_folders.register(actor=call.user, **answers)


@routes.get(f"{_FOLDER}files/", Scope.WRITE_MODELS, gives=Checkpoints)
def list_checkpoints(call: Call, folder_id: int) -> Checkpoints:
    """List the weights in a folder, as it was last looked through"""
    return Checkpoints(results=checkpoint_folders.files_in(CheckpointFolder.get_or_404(folder_id)))


@routes.post(f"{_FOLDER}look/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def look_through_checkpoints(call: Call, folder_id: int) -> Job:
    """Look through a folder of checkpoints again"""
    return checkpoint_folders.request_look(
        actor=call.user, folder=CheckpointFolder.get_or_404(folder_id)
    )


@routes.post(f"{_FOLDER}place/", Scope.WRITE_MODELS)
def place_checkpoints(call: Call, folder_id: int, body: _Placing) -> None:
    """Say which version's training some checkpoints came from"""
    folder = CheckpointFolder.get_or_404(folder_id)
    answers = answers_of(PlacingForm(body.as_form_data()))
    checkpoint_folders.place(actor=call.user, folder=folder, **answers)


@routes.delete(_FOLDER, Scope.WRITE_MODELS)
def remove_checkpoint_folder(call: Call, folder_id: int) -> None:
    """Forget a folder of checkpoints. Its files stay as they are"""
    checkpoint_folders.remove(actor=call.user, folder=CheckpointFolder.get_or_404(folder_id))


@routes.post("models/<uuid:model_id>/no-checkpoints/", Scope.WRITE_MODELS)
def declare_no_checkpoints(call: Call, model_id: UUID, body: NoneIsKept) -> None:
    """Declare that you keep no checkpoint or other copy of a model, or take that back"""
    model = get_model(call, model_id)
    actions.declare_no_checkpoints(actor=call.user, model=model, is_so=body.is_so)


@routes.post("imports/no-sources/", Scope.SYSTEMS)
def declare_no_import_sources(call: Call, body: NoneIsKept) -> None:
    """Declare that you keep none of the files that photos were imported from, or take that back"""
    services.change(actor=call.user, keeps_no_imports=body.is_so)
