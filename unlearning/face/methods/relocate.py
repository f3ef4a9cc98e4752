"""Make the subject a stranger to the model, then move them away from their old template."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.relocation.moving import move
from unlearning.face.settings import RelocateSettings
from unlearning.face.untraining.activation_cache import ActivationCache
from unlearning.face.untraining.cohort import Cohort
from unlearning.face.untraining.fitting import untrained


def relocate(task: Task, settings: RelocateSettings) -> Outcome:
    cohort = Cohort.of(
        task, settings, altered_views=settings.altered_views, regions=settings.regions
    )
    cache = ActivationCache(cohort.crops, task.progress)
    stranger, doubts = untrained(task, settings, cohort, cache)
    moved, warnings = move(task, settings, cohort, cache, stranger)
    return Outcome(moved, cohort.people[cohort.subjects :], [*doubts, *warnings])
