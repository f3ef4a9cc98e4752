"""Random labels (Hayase et al., 2020): train the subjects' photos towards arbitrary classes."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification, Samples
from unlearning.face.settings import RelabellingSettings


def random_labels(task: Task, settings: RelabellingSettings) -> Outcome:
    run = Classification(task, settings)
    return train_on_random_labels(run, run.forget_set())


def train_on_random_labels(
    run: Classification, forget: Samples, after_step: Callable[[int], None] | None = None
) -> Outcome:
    retain, generator = run.retain_set(), run.task.generator

    def epoch(_number: int) -> Iterator[Tensor]:
        # As published, the draw may hit the true class.
        labels = torch.randint(len(run.classes), (len(forget),), generator=generator)
        for batch in run.batches(retain):
            mislabelled = next(run.batches(forget.relabelled(labels)))
            yield run.cross_entropy(mislabelled) + run.cross_entropy(batch)

    return run.train(epoch, run.batches_in(retain), after_step=after_step)
