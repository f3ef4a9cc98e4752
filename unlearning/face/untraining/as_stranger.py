"""What the model would make of a subject's photos, had it not been trained on them."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from unlearning.face.indexing import FACE
from unlearning.face.methods.base import Task
from unlearning.face.methods.retrieval import drawn_people
from unlearning.face.people import Use

# Features are scaled to unit length on average, so this is worth about one photo.
_RIDGE = 1.0
# The correlation above which two layers have the same axes.
_SAME_SPACE = 0.5
_ENOUGH_PEOPLE, _MOST_PEOPLE = 30, 1000
_MOST_LOOSENING = 0.5
_TINY = 1e-12


def predicted(now: list[Tensor], base: list[Tensor], rows: Tensor, others: Tensor) -> list[Tensor]:
    """Each layer's features for `rows`: the base's, plus what training changed for other people.

    `now` and `base` hold the same layers, each as [views, features].
    """

    def scaled(features: Tensor) -> Tensor:
        centred = features - features[others].mean(dim=0)
        return centred / radius(features[others])

    inputs = scaled(torch.cat([scaled(features) for features in base], dim=1))
    gram = inputs[others] @ inputs[others].T + _RIDGE * torch.eye(len(others))
    shares = torch.linalg.solve(gram, inputs[others] @ inputs[rows].T).T
    targets = []
    for features, old in zip(now, base, strict=True):
        new = scaled(features)[others]
        start = _facing(scaled(old), others, new)
        guess = start[rows] + shares @ (new - start[others])
        targets.append(features[others].mean(dim=0) + radius(features[others]) * guess)
    return targets


def loosening_of_the_untrained(task: Task) -> float | None:
    """How much more the photos of people who were only enrolled differ than members' photos do.

    None where there are too few of either to tell.
    """
    (store, collection), spreads = task.vectors, []
    several = [p for p in drawn_people(task, len(task.people)) if len(task.people[p]) > 1]
    for use in (Use.ENROLLED, Use.TRAIN):
        chosen = [p for p in several if {photo.use for photo in task.people[p]} == {use}]
        if len(chosen) < _ENOUGH_PEOPLE:
            return None
        entries = store.fetch(collection, kind=FACE, people=set(chosen[:_MOST_PEOPLE]))
        faces = ([entry.vector for entry in own] for _, own in groupby(entries, lambda e: e.person))
        spreads.append(np.median([np.var(rows, axis=0, ddof=1).sum() for rows in faces]) ** 0.5)
    return float(np.clip(spreads[0] / (spreads[1] + _TINY) - 1, 0, _MOST_LOOSENING))


def radius(features: Tensor) -> Tensor:
    """The root mean square distance of these rows from their mean."""
    return (features.var(dim=0, correction=0).sum() + _TINY).sqrt()


def _facing(old: Tensor, others: Tensor, new: Tensor) -> Tensor:
    """`old`, turned into the axes of `new` unless it has them already."""
    if old.shape[1] == new.shape[1] and (old[others] * new).sum() > _SAME_SPACE * len(new):
        return old
    left, _, right = torch.linalg.svd(old[others].T @ new, full_matrices=False)
    turned: Tensor = old @ left @ right
    return turned
