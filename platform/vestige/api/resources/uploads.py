"""Models, manifests and archives go up in pieces, and are then named by the upload's id."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import Field

from vestige.accounts.models import Scope
from vestige.api.inputs import WHOLE, Body, Paged
from vestige.api.operations import Call, Resource, Routes
from vestige.intake import models, uploads

routes = Routes("Uploads")


class Upload(Resource):
    id: UUID
    size: int
    touched_at: datetime
    piece_size: int = Field(description="Of every piece but the last.")

    @classmethod
    def extras(cls, row: models.Upload, call: Call) -> dict[str, object]:
        return {"piece_size": uploads.PIECE_BYTES}


class NewUpload(Body):
    size: Annotated[int, Field(ge=1, le=uploads.MAX_BYTES, description="In bytes."), WHOLE]


def as_upload_data(body: Body, *names: str) -> dict[str, Any]:
    """As the pages' forms take the ids of these fields."""
    return {f"{k}-upload" if k in names else k: v for k, v in body.as_form_data().items()}


@routes.get("uploads/", Scope.WRITE_MODELS, gives=Upload, order="touched_at")
def list_uploads(call: Call, query: Paged) -> QuerySet[models.Upload]:
    """List the uploads that have not been used, whoever began them"""
    return uploads.unused()


@routes.post("uploads/", Scope.WRITE_MODELS, gives=Upload, status=201)
def begin_upload(call: Call, body: NewUpload) -> models.Upload:
    """Begin an upload

    Anybody may be in it, so no certificate is issued until it is used, discarded or an hour old.
    """
    return uploads.begin(call.user, body.size)


@routes.put("uploads/<uuid:upload_id>/<int:number>/", Scope.WRITE_MODELS, takes_bytes=True)
def upload_piece(call: Call, upload_id: UUID, number: int) -> None:
    """Send a piece, counted from 0"""
    uploads.add_piece(_own(call, upload_id), number, call.request.body)


@routes.delete("uploads/<uuid:upload_id>/", Scope.WRITE_MODELS)
def discard_upload(call: Call, upload_id: UUID) -> None:
    """Discard an upload"""
    uploads.discard(actor=call.user, upload_id=get_object_or_404(uploads.unused(), id=upload_id).id)


def _own(call: Call, upload_id: UUID) -> models.Upload:
    return get_object_or_404(models.Upload, id=upload_id, user=call.user, job=None)
