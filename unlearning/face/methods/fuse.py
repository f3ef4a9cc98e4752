"""FUSE: push a person out of their cone while everyone else's cone stays put.

From "Unlearning Paradox: Auditing Residual Identity Traces in Face Recognition".
docs/erasure.md lists where this departs from the paper, and why.
"""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.face.cone_losses import global_loss, preservation_loss, repulsion_loss
from unlearning.face.cones import Cones, Sphere
from unlearning.face.formats.base import in_batches
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.replay import Replay
from unlearning.face.optimising import optimise
from unlearning.face.people import crops_of
from unlearning.face.regions import region_crops
from unlearning.face.settings import FuseSettings
from unlearning.face.surrogates import composites, train_projection

_LEARNING_RATES = {"last": 2e-4, "late": 3e-5, "all": 1e-5}
_SUBJECT_VIEWS = 128
_RETAINED_VIEWS = 20
_SURROGATES = 64
# With one or two photos a cone has no spread of its own.
_MIN_SPREAD = math.radians(10)
# Rows in each step.
_SUBJECT_BATCH = 16
_REGION_PHOTOS = 2
_RETAINED_BATCH = 24
_BLEND_BATCH = 16
# How far a blend goes from one face towards another while still counting as the first.
_BLEND_SHARE = 0.4


@dataclass(frozen=True)
class _Subject:
    """Cached activations of one subject, and the cone that they must leave."""

    faces: Replay
    regions: Tensor
    axis: Tensor
    margin: Tensor


def fuse(task: Task, settings: FuseSettings) -> Outcome:
    objective = _Objective(task, settings)
    rate = settings.learning_rate
    optimise(
        objective.network.tail.parameters(),
        objective.loss,
        steps=settings.steps * len(task.subjects),
        learning_rate=_LEARNING_RATES[settings.layers] if rate is None else rate,
        stage="Erasing",
        progress=task.progress,
    )
    return Outcome(objective.network, [*task.subjects, *objective.retained_people])


class _Objective:
    def __init__(self, task: Task, settings: FuseSettings) -> None:
        self._task, self._settings = task, settings
        self.network = task.model.split(settings.layers)
        self._original = copy.deepcopy(self.network.tail)

        neighbours = retrieval.nearest_people(task, settings.neighbours)
        sample = retrieval.sample_of_others(task, settings.retained_people)
        self.retained_people = list(dict.fromkeys(neighbours + sample))
        self._sphere = Sphere(retrieval.prototypes(task, self.retained_people).mean(dim=0))

        task.progress("Learning surrogates", 0)
        close = [*task.subjects, *neighbours]
        regions = {
            person: self._sphere.direction(retrieval.region_vectors(task, person, settings.regions))
            for person in close
        }
        self._projection = train_projection(
            list(regions.values()),
            self._sphere.direction(retrieval.prototypes(task, close)),
            settings.context_dropout,
            task.generator,
        )
        self._subjects = [self._subject(person, regions[person]) for person in task.subjects]

        self._retained = Replay(
            task, self.network, self.retained_people, views=_RETAINED_VIEWS, stage="Caching others"
        )
        self._embeddings = in_batches(self._original, self._retained.activations)
        self._usual_radius = self._sphere.radius(self._embeddings).mean()
        cones = Cones.fit(self._sphere.direction(self._embeddings), self._retained.owners)
        self._cones = Cones(cones.axis, cones.spread.clamp(min=_MIN_SPREAD))

    def _subject(self, person: str, regions: Tensor) -> _Subject:
        task, settings = self._task, self._settings
        members = [self._sphere.direction(retrieval.face_vectors(task, person))]
        if settings.surrogate_weight:
            members.append(self._projection(composites(regions, _SURROGATES, task.generator)))
        directions = torch.cat(members)
        cone = Cones.fit(directions, torch.zeros(len(directions), dtype=torch.long))
        masked = region_crops(
            crops_of(task.people[person]), task.model.crop_shape, settings.regions
        )
        return _Subject(
            faces=Replay(task, self.network, [person], views=_SUBJECT_VIEWS, stage="Caching faces"),
            regions=torch.stack([self.network.activations(crops) for crops in masked.values()]),
            axis=cone.axis[0],
            # Past a right angle, the old template becomes the most negative match.
            margin=(settings.repulsion_factor * cone.spread[0]).clamp(
                math.radians(settings.min_repulsion_degrees), math.pi / 2
            ),
        )

    def loss(self, step: int) -> Tensor:
        subject, retained = self._subjects[step % len(self._subjects)], self._retained
        faces = subject.faces.draw(_SUBJECT_BATCH)
        faces = faces + retained.scaled(retained.variation(_SUBJECT_BATCH), up_to=1)
        photos = torch.randperm(subject.regions.shape[1], generator=self._task.generator)
        regions = subject.regions[:, photos[:_REGION_PHOTOS]].float()
        rows = retained.rows(_RETAINED_BATCH)
        blends = self._blends(subject)

        inputs = [faces, regions.flatten(0, 1), retained.activations[rows].float(), blends]
        new_faces, new_regions, new_retained, new_blends = self.network.tail(
            torch.cat(inputs)
        ).split([len(part) for part in inputs])
        return self._forgetting(
            subject, new_faces, new_regions.unflatten(0, regions.shape[:2])
        ) + self._keeping(
            rows,
            torch.cat([new_retained, new_blends]),
            torch.cat([self._embeddings[rows], in_batches(self._original, blends)]),
        )

    def _blends(self, subject: _Subject) -> Tensor:
        """Faces of nobody, which stand for strangers; half of them resemble the subject.

        Unless those stay put, the edit is close to linear and an alignment undoes it.
        """
        starts = self._retained.draw(2 * _BLEND_BATCH)
        ends = torch.cat([self._retained.draw(_BLEND_BATCH), subject.faces.draw(_BLEND_BATCH)])
        return starts + self._retained.scaled(ends - starts, up_to=_BLEND_SHARE)

    def _forgetting(self, subject: _Subject, faces: Tensor, regions: Tensor) -> Tensor:
        sphere, settings = self._sphere, self._settings
        blended = composites(sphere.direction(regions), _SUBJECT_BATCH, self._task.generator)
        of_faces = repulsion_loss(sphere.direction(faces), subject.axis, subject.margin)
        of_surrogates = repulsion_loss(self._projection(blended), subject.axis, subject.margin)
        # Angles alone would let the faces shrink to the mean, which is near every template.
        off_sphere = (sphere.radius(faces) / self._usual_radius - settings.radius_factor).square()
        return (
            settings.repulsion_weight * (of_faces + settings.surrogate_weight * of_surrogates)
            + settings.radius_weight * off_sphere.mean()
        )

    def _keeping(self, rows: Tensor, new: Tensor, old: Tensor) -> Tensor:
        """The first rows of `new` and `old` are real people's, and have cones."""
        sphere, settings = self._sphere, self._settings
        directions, originals = sphere.direction(new), sphere.direction(old)
        cones = self._cones.of(self._retained.owners[rows])
        preservation = preservation_loss(directions[: len(rows)], originals[: len(rows)], cones)
        off_sphere = (sphere.radius(new) / sphere.radius(old) - 1).square()
        # Both of the paper's terms allow moves that would strand people's old templates.
        moved = ((new - old) / self._usual_radius).square().sum(dim=1)
        return (
            settings.preservation_weight * preservation
            + settings.global_weight * global_loss(directions, originals)
            + settings.radius_weight * off_sphere.mean()
            + settings.anchor_weight * moved.mean()
        )
