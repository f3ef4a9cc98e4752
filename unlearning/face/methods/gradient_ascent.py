"""Gradient ascent (Thudi et al., 2022): raise the subjects' classification loss."""

from collections.abc import Iterator

from torch import Tensor

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification
from unlearning.face.settings import ForgetOnlySettings


def gradient_ascent(task: Task, settings: ForgetOnlySettings) -> Outcome:
    run = Classification(task, settings, retains=False)
    forget = run.forget_set()

    def epoch(_number: int) -> Iterator[Tensor]:
        return (-run.cross_entropy(batch) for batch in run.batches(forget))

    return run.train(epoch, run.batches_in(forget))
