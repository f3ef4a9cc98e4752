"""Make the subject a stranger to the model, and add nothing of them to it."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.settings import UntrainSettings
from unlearning.face.untraining.cast import Cast
from unlearning.face.untraining.fitting import untrained
from unlearning.face.untraining.fronts import Fronts


def untrain(task: Task, settings: UntrainSettings) -> Outcome:
    cast = Cast.of(task, settings)
    model, warnings = untrained(task, settings, cast, Fronts(cast.crops, task.progress))
    return Outcome(model, cast.people[cast.subjects :], warnings)
