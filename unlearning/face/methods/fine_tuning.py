"""Fine-tuning (Golatkar et al., 2020): go on training on everybody else."""

from collections.abc import Iterator

from torch import Tensor

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification
from unlearning.face.settings import BaselineSettings


def fine_tuning(task: Task, settings: BaselineSettings) -> Outcome:
    run = Classification(task, settings)
    retain = run.retain_set()

    def epoch(_number: int) -> Iterator[Tensor]:
        return map(run.cross_entropy, run.batches(retain))

    return run.train(epoch, run.batches_in(retain))
