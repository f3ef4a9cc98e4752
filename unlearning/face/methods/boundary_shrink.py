"""Boundary shrink (Chen et al., 2023): hand each photo to the class across the nearest border."""

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification, Samples
from unlearning.face.people import crops_of
from unlearning.face.settings import ShrinkSettings

_WHITE = 255
_BATCH = 8


def boundary_shrink(task: Task, settings: ShrinkSettings) -> Outcome:
    run = Classification(task, settings, retains=False)
    forget = run.forget_set().relabelled(neighbouring_classes(run, settings.perturbation))
    return run.minimise(run.cross_entropy, forget)


def neighbouring_classes(run: Classification, perturbation: float) -> Tensor:
    """What the unchanged model calls each photo after one signed gradient step on its pixels."""
    photos, whole = run.photos_of(run.task.subjects), run.task.model.split("all").frozen()
    samples = Samples(torch.tensor(crops_of(photos)), run.labels_of(photos))
    classes = []
    for rows in torch.arange(len(samples)).split(_BATCH):
        pixels = samples.inputs[rows].float().requires_grad_()
        loss = functional.cross_entropy(run.logits(whole(pixels)), samples.labels[rows])
        (slope,) = torch.autograd.grad(loss, pixels)
        pushed = (pixels.detach() + _WHITE * perturbation * slope.sign()).clamp(0, _WHITE).round()
        classes.append(run.logits(whole(pushed)).argmax(dim=1))
    return torch.cat(classes)
