"""l1-sparse (Jia et al., 2023): fine-tune on everybody else, under a fading l1 penalty."""

from collections.abc import Iterator

import torch
from torch import Tensor

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification
from unlearning.face.settings import SparseSettings


def l1_sparse(task: Task, settings: SparseSettings) -> Outcome:
    run = Classification(task, settings)
    retain = run.retain_set()

    def epoch(number: int) -> Iterator[Tensor]:
        strength = settings.l1_weight * (1 - number / settings.epochs)
        for batch in run.batches(retain):
            size = torch.stack([weight.abs().sum() for weight in run.network.parameters()]).sum()
            yield run.cross_entropy(batch) + strength * size.cpu()

    return run.train(epoch, run.batches_in(retain))
