"""A recogniser's conversion to shards."""

from typing import Annotated
from uuid import UUID

from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field, JsonValue

from audits.findings import Figure
from unlearning.face.shards.index import MAX_SHARDS
from vestige.accounts.models import Scope
from vestige.api.inputs import WHOLE, Body
from vestige.api.operations import Call, Routes
from vestige.api.resources import jobs
from vestige.api.resources.models import recogniser
from vestige.jobs.models import Job
from vestige.registry.models import Conversion
from vestige.workflow.registry import conversions

routes = Routes("Models")
_SHARDS = "models/<uuid:model_id>/shards/"
_Count = Annotated[int, Field(ge=1, le=MAX_SHARDS), WHOLE]


class ShardTraining(Body):
    shards: list[_Count] = Field(
        default=[], max_length=conversions.MOST_TRIALS, description="The numbers to try."
    )
    settings: dict[str, JsonValue] = {}


class ShardRelease(Body):
    shards: _Count | None = Field(default=None, description="Default: the advised number.")
    remake_templates: bool = Field(default=False, description="From the stored photos.")


class ShardTrial(BaseModel):
    shards: int
    trained: int = Field(description="How many of them are.")
    merge_scale: float | None
    figures: dict[str, Figure] = Field(description="In each, `before` is the present model's.")


class ShardReview(BaseModel):
    is_ready: bool
    jobs_left: int
    error: str
    advised: int | None = Field(description="The largest number of shards that costs no accuracy.")
    trials: list[ShardTrial]


@routes.post(_SHARDS, Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def train_shards(call: Call, model_id: UUID, body: ShardTraining) -> Job:
    """Train a recogniser in shards, or bring its shards up to date

    The job queues one more for each shard. Nothing goes live.
    """
    model = recogniser(model_id)
    return conversions.start(
        actor=call.user, model=model, counts=body.shards, settings=body.settings
    )


@routes.get(_SHARDS, Scope.READ_MODELS, gives=ShardReview)
def review_shards(call: Call, model_id: UUID) -> ShardReview:
    """See how far that training is, and compare its models with the present one"""
    review = conversions.Review.of(get_object_or_404(Conversion, model=model_id))
    trials = [
        ShardTrial(
            shards=trial.recipe.shards,
            trained=len(trial.shards),
            merge_scale=trial.recipe.settings.merge_scale,
            figures=trial.figures,
        )
        for trial in review.trials
    ]
    names = ShardReview.model_fields.keys() - {"trials"}
    return ShardReview(trials=trials, **{name: getattr(review, name) for name in names})


@routes.post(f"{_SHARDS}release/", Scope.WRITE_MODELS, gives=jobs.Job, status=202)
def release_shards(call: Call, model_id: UUID, body: ShardRelease) -> Job:
    """Make one of those models live

    The present weights are destroyed unless they are held.
    """
    return conversions.adopt(
        actor=call.user,
        model=recogniser(model_id),
        count=body.shards,
        remake_templates=body.remake_templates,
    )


@routes.post(f"{_SHARDS}discard/", Scope.WRITE_MODELS)
def discard_shards(call: Call, model_id: UUID) -> None:
    """Stop that training, and destroy its shards"""
    conversions.discard(actor=call.user, model=recogniser(model_id))
