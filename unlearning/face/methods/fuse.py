"""FUSE: push a person out of their cone while everyone else's cone stays put.

From "Unlearning Paradox: Auditing Residual Identity Traces in Face Recognition".
docs/recognisers.md lists where this departs from the paper, and why.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.face.cone_losses import repulsion_loss
from unlearning.face.cones import Cones
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.cone_erasure import SUBJECT_BATCH, ConeErasure
from unlearning.face.people import crops_of
from unlearning.face.regions import region_crops
from unlearning.face.settings import FuseSettings
from unlearning.face.surrogates import composites, train_projection

_SURROGATES = 64
_REGION_PHOTOS = 2


@dataclass(frozen=True)
class _Target:
    """The cone that a subject must leave, and activations [regions, photos, ...] of their face."""

    axis: Tensor
    margin: Tensor
    regions: Tensor


def fuse(task: Task, settings: FuseSettings) -> Outcome:
    erasure = ConeErasure(task, settings)
    return erasure.run(_Repulsion(task, settings, erasure).loss)


class _Repulsion:
    def __init__(self, task: Task, settings: FuseSettings, erasure: ConeErasure) -> None:
        self._task, self._settings, self._erasure = task, settings, erasure
        direction = erasure.sphere.direction
        task.progress("Learning surrogates", 0)
        close = [*task.subjects, *retrieval.nearest_people(task, settings.neighbours)]
        regions = {
            person: direction(retrieval.region_vectors(task, person, settings.regions))
            for person in close
        }
        self._projection = train_projection(
            list(regions.values()),
            direction(retrieval.prototypes(task, close)),
            settings.context_dropout,
            task.generator,
        )
        self._targets = {person: self._target(person, regions[person]) for person in task.subjects}

    def _target(self, person: str, regions: Tensor) -> _Target:
        task, settings = self._task, self._settings
        members = [self._erasure.sphere.direction(retrieval.face_vectors(task, person))]
        if settings.surrogate_weight:
            members.append(self._projection(composites(regions, _SURROGATES, task.generator)))
        directions = torch.cat(members)
        cone = Cones.fit(directions, torch.zeros(len(directions), dtype=torch.long))
        masked = region_crops(
            crops_of(task.people[person]), task.model.crop_shape, settings.regions
        )
        return _Target(
            axis=cone.axis[0],
            # Past a right angle, the old template becomes the most negative match.
            margin=(settings.repulsion_factor * cone.spread[0]).clamp(
                math.radians(settings.min_repulsion_degrees),
                math.pi / 2 if settings.two_sided else math.pi,
            ),
            regions=torch.stack([self._erasure.network.activations(c) for c in masked.values()]),
        )

    def loss(self, person: str) -> Tensor:
        target, settings, generator = self._targets[person], self._settings, self._task.generator
        photos = torch.randperm(target.regions.shape[1], generator=generator)[:_REGION_PHOTOS]
        regions = target.regions[:, photos].float()
        (faces, parts), keeping = self._erasure.step(person, regions.flatten(0, 1))

        direction = self._erasure.sphere.direction
        blended = composites(
            direction(parts).unflatten(0, regions.shape[:2]), SUBJECT_BATCH, generator
        )
        of_faces, of_surrogates = (
            repulsion_loss(directions, target.axis, target.margin, two_sided=settings.two_sided)
            for directions in (direction(faces), self._projection(blended))
        )
        repulsion = of_faces + settings.surrogate_weight * of_surrogates
        return settings.repulsion_weight * repulsion + keeping
