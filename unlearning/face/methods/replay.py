"""Activations of the frozen layers, computed once and drawn from at every training step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unlearning.face.augmentation import augment
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.methods.base import Task
from unlearning.face.people import crops_of


class Replay:
    """The same number of views of each person: their photos, then variations or repeats."""

    def __init__(
        self,
        task: Task,
        network: SplitNetwork,
        people: Sequence[str],
        *,
        views: int,
        vary: bool,
        stage: str,
    ) -> None:
        self._generator = task.generator
        self._views = views
        cached = []
        for done, person in enumerate(people, start=1):
            crops = crops_of(task.people[person][:views])
            repeated = crops[np.arange(views) % len(crops)]
            varied = augment(repeated, task.generator) if vary else repeated
            cached.append(network.activations(np.concatenate([crops, varied[len(crops) :]])))
            task.progress(stage, done / len(people))
        self.activations = torch.cat(cached)
        self.owners = torch.arange(len(people)).repeat_interleave(views)

    def rows(self, count: int) -> Tensor:
        return torch.randint(len(self.activations), (count,), generator=self._generator)

    def draw(self, count: int) -> Tensor:
        return self.activations[self.rows(count)].float()

    def variation(self, count: int) -> Tensor:
        """Differences between two views of one person: pose and light, without the identity."""
        rows = self.rows(count)
        same_person = self.owners[rows] * self._views + self.rows(count) % self._views
        return self.activations[rows].float() - self.activations[same_person].float()

    def scaled(self, differences: Tensor, up_to: float) -> Tensor:
        """Scale each row by a random share."""
        shape = (len(differences), *[1] * (differences.dim() - 1))
        return differences * up_to * torch.rand(shape, generator=self._generator)
