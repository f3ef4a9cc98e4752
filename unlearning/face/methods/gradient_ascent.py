"""Gradient ascent (Thudi et al., 2022): raise the subjects' classification loss."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification
from unlearning.face.settings import ForgetOnlySettings


def gradient_ascent(task: Task, settings: ForgetOnlySettings) -> Outcome:
    run = Classification(task, settings, retains=False)
    return run.minimise(lambda batch: -run.cross_entropy(batch), run.forget_set())
