"""Make the subject a stranger to the model, and add nothing of them to it."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.settings import UntrainSettings
from unlearning.face.untraining.activation_cache import ActivationCache
from unlearning.face.untraining.cohort import Cohort
from unlearning.face.untraining.fitting import untrained


def untrain(task: Task, settings: UntrainSettings) -> Outcome:
    cohort = Cohort.of(task, settings)
    model, warnings = untrained(
        task, settings, cohort, ActivationCache(cohort.crops, task.progress)
    )
    return Outcome(model, cohort.people[cohort.subjects :], warnings)
