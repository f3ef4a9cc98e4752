"""Exact unlearning: train again from the start, without the subjects."""

import torch

from unlearning.devices import best_device
from unlearning.errors import InputError
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.people import Use
from unlearning.face.record import Recipe
from unlearning.face.rekeying import under_key_of
from unlearning.face.settings import TrainingSettings
from unlearning.face.starts import with_embedding_layer
from unlearning.face.training import train_face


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
        retrained = under_key_of(model, retrained, photos)
    threads = torch.get_num_threads()
    recipe = Recipe(
        start_sha256=base and base.sha256,
        trained_sha256=retrained.sha256,
        people=len(people),
        photos=len(photos),
        run_on=f"torch {torch.__version__}, {best_device().name}, {threads} threads",
    )
    return Outcome(retrained, people, warnings, recipe)
