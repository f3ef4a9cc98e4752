"""What the paper's baselines share: a classifier, a forget set and a retain set.

The classifier stays frozen. Otherwise it would absorb the change, and spare the embedding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.cones import Sphere
from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.class_rows import class_rows
from unlearning.face.optimising import Descent
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.settings import BaselineSettings
from unlearning.progress import chunks


@dataclass(frozen=True)
class Samples:
    """Cached activations and their classes."""

    inputs: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor) -> "Samples":
        return Samples(self.inputs[rows], self.labels[rows])

    def relabelled(self, labels: Tensor) -> "Samples":
        return Samples(self.inputs, labels)


class Classification:
    def __init__(self, task: Task, settings: BaselineSettings, *, retains: bool = True) -> None:
        self.task, self.settings = task, settings
        self.network = task.model.split(settings.layers)
        self.retained = retrieval.retained_people(task, settings) if retains else []
        self._build_classifier([*task.subjects, *self.retained])

    def _build_classifier(self, people: Sequence[str]) -> None:
        """Take the file's rows, and give whoever has none their prototype as a row."""
        task, stored = self.task, self.task.model.classifier
        self.label_of: dict[str, int] = {}
        if stored is None:
            people = list(task.people)
            self._sphere = Sphere(retrieval.prototypes(task, people).mean(dim=0))
            stored = torch.empty(0, len(self._sphere.centre))
        else:
            self._sphere = Sphere(torch.zeros(stored.shape[1]))
            found = {
                p: rows.own for p, rows in class_rows(task, stored, people).items() if rows.own
            }
            # A person is one class, or a method would just hand them to another row of their own.
            is_kept = torch.ones(len(stored), dtype=torch.bool)
            is_kept[[row for own in found.values() for row in own[1:]]] = False
            self.label_of = {person: int(is_kept[: own[0]].sum()) for person, own in found.items()}
            stored = stored[is_kept]
        self.classes = functional.normalize(stored, dim=1)
        if rowless := [person for person in people if person not in self.label_of]:
            self.label_of |= {person: len(stored) + n for n, person in enumerate(rowless)}
            rebuilt = self._sphere.direction(retrieval.prototypes(task, rowless))
            self.classes = torch.cat([self.classes, rebuilt])

    def photos_of(self, people: Sequence[str]) -> list[FacePhoto]:
        return [photo for person in people for photo in self.task.people[person]]

    def labels_of(self, photos: Sequence[FacePhoto]) -> Tensor:
        return torch.tensor([self.label_of[photo.person] for photo in photos])

    def forget_set(self) -> Samples:
        return self.samples(self.photos_of(self.task.subjects), "Caching faces")

    def retain_set(self) -> Samples:
        return self.samples(self.photos_of(self.retained), "Caching others")

    def samples(self, photos: Sequence[FacePhoto], stage: str) -> Samples:
        batches = chunks(photos, self.settings.batch_size, stage, self.task.progress)
        cached = [self.network.activations(crops_of(batch)) for batch in batches]
        return Samples(torch.cat(cached), self.labels_of(photos))

    def logits(self, embeddings: Tensor, classes: Tensor | None = None) -> Tensor:
        if self.task.model.metric.ignores_length:
            embeddings = functional.normalize(embeddings, dim=1)
        classes = self.classes if classes is None else classes
        return self.settings.scale * self._sphere.direction(embeddings) @ classes.T

    def cross_entropy(self, samples: Samples, reduction: str = "mean") -> Tensor:
        logits = self.logits(self.network(samples.inputs))
        return functional.cross_entropy(logits, samples.labels, reduction=reduction)

    def batches(self, samples: Samples) -> Iterator[Samples]:
        """One shuffled pass."""
        order = torch.randperm(len(samples), generator=self.task.generator)
        return (samples[rows] for rows in order.split(self.settings.batch_size))

    def batches_in(self, samples: Samples) -> int:
        return math.ceil(len(samples) / self.settings.batch_size)

    def minimise(
        self, loss: Callable[[Samples], Tensor], samples: Samples, also: Sequence[Tensor] = ()
    ) -> Outcome:
        """A step for each batch. `also` are trained beside the network."""
        return self.train(
            lambda _: map(loss, self.batches(samples)), self.batches_in(samples), also=also
        )

    def train(
        self,
        epoch: Callable[[int], Iterator[Tensor]],
        steps_each: int,
        *,
        also: Sequence[Tensor] = (),
        after_step: Callable[[int], None] | None = None,
        warnings: Sequence[str] = (),
    ) -> Outcome:
        """`epoch` yields `steps_each` losses, and a step is taken after each."""
        settings = self.settings
        losses = (loss for number in range(settings.epochs) for loss in epoch(number))
        Descent(
            [*self.network.parameters(), *also],
            optimiser=settings.optimiser,
            rate=settings.rate,
            steps=settings.epochs * steps_each,
        ).run(lambda _step: next(losses), "Erasing", self.task.progress, after_step=after_step)
        return self.task.outcome(self.network, self.retained, warnings)
