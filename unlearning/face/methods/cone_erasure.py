"""What the methods that move a subject's cone share: above all, keeping everyone else in place."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.cone_losses import global_loss, preservation_loss
from unlearning.face.cones import Cones, Sphere
from unlearning.face.formats.split import in_batches
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.replay import Replay
from unlearning.face.optimising import Descent
from unlearning.face.settings import ConeSettings

SUBJECT_BATCH = 16
_SUBJECT_VIEWS = 128
_RETAINED_VIEWS = 20
_BLEND_BATCH = 16
# With one or two photos a cone has no spread of its own.
_MIN_SPREAD = math.radians(10)


class ConeErasure:
    def __init__(self, task: Task, settings: ConeSettings) -> None:
        self._task, self._settings = task, settings
        self.network = task.model.split(settings.layers)
        self._original = self.network.frozen()
        self._people = retrieval.retained_people(task, settings)
        self.sphere = Sphere(retrieval.prototypes(task, self._people).mean(dim=0))

        self._faces = {
            person: self._replay([person], _SUBJECT_VIEWS, "Caching faces")
            for person in task.subjects
        }
        self._retained = self._replay(self._people, _RETAINED_VIEWS, "Caching others")
        self._embeddings = self._old(self._retained.activations)
        self._usual_radius = self.sphere.radius(self._embeddings).mean()
        cones = Cones.fit(self.sphere.direction(self._embeddings), self._retained.owners)
        self._cones = Cones(cones.axis, cones.spread.clamp(min=_MIN_SPREAD))
        self._unused = _unused_directions(self._embeddings)

    def run(self, loss_for: Callable[[str], Tensor]) -> Outcome:
        """Train, giving each subject a step in turn."""
        task, settings = self._task, self._settings
        steps = settings.steps * len(task.subjects)
        if settings.epochs is not None:
            photos = sum(len(task.people[person]) for person in self._people)
            steps = settings.epochs * max(
                math.ceil(photos / settings.batch_size), len(task.subjects)
            )
        Descent(
            self.network.parameters(), optimiser=settings.optimiser, rate=settings.rate, steps=steps
        ).run(
            lambda step: loss_for(task.subjects[step % len(task.subjects)]),
            "Erasing",
            task.progress,
        )
        return task.outcome(self.network, self._people)

    def step(self, person: str, *extra: Tensor) -> tuple[Sequence[Tensor], Tensor]:
        """Embed fresh views of a subject, then each of `extra`; and give the cost to the rest."""
        faces, retained = self._faces[person].draw(SUBJECT_BATCH), self._retained
        if self._settings.augment:
            faces = faces + retained.scaled(retained.variation(SUBJECT_BATCH), up_to=1)
        rows, blends = retained.rows(self._settings.batch_size), self._blends(person)
        inputs = [faces, *extra, torch.cat([retained.activations[rows].float(), blends])]
        *moved, kept = self._comparable(self.network(torch.cat(inputs))).split(
            [len(part) for part in inputs]
        )
        old = [self._embeddings[rows], *([self._old(blends)] if len(blends) else [])]
        return moved, self._keeping(rows, kept, torch.cat(old)) + self._straying(moved[0])

    def _replay(self, people: Sequence[str], views: int, stage: str) -> Replay:
        if not self._settings.augment:
            views = min(views, max(len(self._task.people[person]) for person in people))
        return Replay(
            self._task, self.network, people, views=views, vary=self._settings.augment, stage=stage
        )

    def _comparable(self, embeddings: Tensor) -> Tensor:
        on_sphere = self._task.model.metric.ignores_length
        return functional.normalize(embeddings, dim=1) if on_sphere else embeddings

    def _old(self, activations: Tensor) -> Tensor:
        return self._comparable(in_batches(self._original, activations))

    def _blends(self, person: str) -> Tensor:
        """Faces of nobody, which stand for strangers; half of them resemble the subject.

        Unless those stay put, the edit is close to linear and an alignment undoes it.
        """
        count = _BLEND_BATCH if self._settings.blend_share else 0
        starts = self._retained.draw(2 * count)
        ends = torch.cat([self._retained.draw(count), self._faces[person].draw(count)])
        return starts + self._retained.scaled(ends - starts, up_to=self._settings.blend_share)

    def _straying(self, faces: Tensor) -> Tensor:
        """Angles alone would let the faces shrink to the mean, which is near every template."""
        wanted = self._settings.radius_factor * self._usual_radius
        if self._task.model.metric.ignores_length:
            # A unit vector gets further than this only by turning against everyone.
            wanted = wanted.clamp(max=1)
        off_sphere = (self.sphere.radius(faces) - wanted) / self._usual_radius
        # So would a move where no face ever goes, once an alignment has discarded that direction.
        outside = (faces - self.sphere.centre) @ self._unused / self._usual_radius
        return (
            self._settings.radius_weight * off_sphere.square().mean()
            + self._settings.span_weight * outside.square().sum(dim=1).mean()
        )

    def _keeping(self, rows: Tensor, new: Tensor, old: Tensor) -> Tensor:
        """The first rows of `new` and `old` are real people's, and have cones."""
        sphere, settings = self.sphere, self._settings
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


def _unused_directions(embeddings: Tensor) -> Tensor:
    """A matrix that keeps what lies along the directions in which these vary less than usual."""
    covariance = torch.cov(embeddings.T).double()
    usual = (covariance.diag().mean() + 1e-12) * torch.eye(len(covariance))
    unused: Tensor = torch.linalg.solve(covariance + usual, usual.double())
    return unused.float()
