"""Boundary expansion (Chen et al., 2023): send the subjects to a new class, then discard it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification, Samples
from unlearning.face.settings import ForgetOnlySettings


def boundary_expansion(task: Task, settings: ForgetOnlySettings) -> Outcome:
    run = Classification(task, settings, retains=False)
    forget = run.forget_set()
    shadow = nn.Parameter(torch.randn(1, run.classes.shape[1], generator=task.generator))

    def loss(batch: Samples) -> Tensor:
        classes = torch.cat([run.classes, functional.normalize(shadow, dim=1)])
        return -run.logits(run.network(batch.inputs), classes).log_softmax(dim=1)[:, -1].mean()

    return run.minimise(loss, forget, also=[shadow])
