"""Fine-tuning (Golatkar et al., 2020): go on training on everybody else."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification
from unlearning.face.settings import BaselineSettings


def fine_tuning(task: Task, settings: BaselineSettings) -> Outcome:
    run = Classification(task, settings)
    return run.minimise(run.cross_entropy, run.retain_set())
