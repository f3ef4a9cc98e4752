"""Scatter a person's embeddings on purpose, so that not even a new enrolment recognises them."""

import math

import torch
from torch import Tensor

from unlearning.face.cone_losses import repulsion_loss
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.cone_erasure import ConeErasure
from unlearning.face.settings import DisperseSettings

_MARGIN = torch.tensor(math.radians(88))


def disperse(task: Task, settings: DisperseSettings) -> Outcome:
    erasure = ConeErasure(task, settings)
    direction = erasure.sphere.direction
    axes = direction(retrieval.prototypes(task, task.subjects))

    def loss(person: str) -> Tensor:
        (faces,), keeping = erasure.step(person)
        leaving = repulsion_loss(direction(faces), axes[task.subjects.index(person)], _MARGIN)
        scattering = scatter_loss(direction(faces))
        return settings.repulsion_weight * leaving + settings.scatter_weight * scattering + keeping

    return erasure.run(loss)


def scatter_loss(directions: Tensor) -> Tensor:
    """The mean squared cosine between different views. It is 0 when all are at right angles."""
    different = ~torch.eye(len(directions), dtype=torch.bool)
    return (directions @ directions.T)[different].square().mean()
