"""Exact unlearning: train again from the start, without the subjects."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes

from unlearning.devices import best_device
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.record import Recipe
from unlearning.face.rekeying import rekeyed
from unlearning.face.settings import TrainingSettings
from unlearning.face.starts import with_embedding_layer
from unlearning.face.training import train_face

_MOST_COMPARED = 1024
# The correlation above which two models have the same axes.
_SAME_AXES = 0.3


def retrain(task: Task, settings: TrainingSettings) -> Outcome:
    model, base = task.model, task.base
    warnings = [
        "Retraining removes the trace of training but not the link to old templates. It also "
        "brings that link back for anyone who was erased from this model before."
    ]
    if base is None:
        start, fresh = model.untrained(task.seed), True
        warnings.append("No base model was named, so the network was trained from scratch.")
    elif base.format != model.format or base.crop_shape != model.crop_shape:
        raise InputError("The base model must have the same format and input as the model.")
    else:
        extended = with_embedding_layer(base, seed=task.seed, suffix=model.suffix)
        start, fresh = extended or base, extended is not None

    photos = [
        photo
        for person in task.others
        for photo in task.people[person]
        if photo.use is not Use.ENROLLED
    ]
    if any(photo.use is Use.UNKNOWN for photo in photos):
        warnings.append(
            "Photos of undeclared use were trained on, so this may not be the same run."
        )
    keeps = settings.keep_classifier or model.classifier is not None
    retrained = train_face(
        start,
        photos,
        settings=settings.model_dump() | {"keep_classifier": keeps},
        fresh=fresh,
        seed=task.seed,
        checkpoint=task.checkpoint,
        progress=task.progress,
    )
    people = list(dict.fromkeys(photo.person for photo in photos))
    if not fresh:
        retrained = _under_key_of(model, retrained, photos)
    threads = torch.get_num_threads()
    recipe = Recipe(
        start_sha256=base and base.sha256,
        trained_sha256=retrained.sha256,
        people=len(people),
        photos=len(photos),
        run_on=f"torch {torch.__version__}, {best_device().name}, {threads} threads",
    )
    return Outcome(retrained, people, warnings, recipe)


def _under_key_of(model: FaceModel, retrained: FaceModel, photos: Sequence[FacePhoto]) -> FaceModel:
    """A model that has had a key no longer has its base's axes, and nor do its templates."""
    crops = crops_of(photos[:: 1 + len(photos) // _MOST_COMPARED])
    new, old = (each.embed(crops).astype(np.float64) for each in (retrained, model))
    if new.shape != old.shape:
        return retrained
    turn = orthogonal_procrustes(new, old)[0].astype(np.float64)
    as_it_is, turned = (
        np.vdot(rows - rows.mean(axis=0), old)
        / (len(old) * np.sqrt(new.var(0).sum() * old.var(0).sum()))
        for rows in (new, new @ turn)
    )
    return rekeyed(retrained, turn, crops[:2]) if as_it_is < _SAME_AXES < turned else retrained
