"""Make the subject a stranger to the model, then move them away from their old template."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.relocation.moving import move
from unlearning.face.settings import RelocateSettings
from unlearning.face.untraining.cast import Cast
from unlearning.face.untraining.fitting import untrained
from unlearning.face.untraining.fronts import Fronts


def relocate(task: Task, settings: RelocateSettings) -> Outcome:
    cast = Cast.of(task, settings, altered_views=settings.altered_views, regions=settings.regions)
    fronts = Fronts(cast.crops, task.progress)
    stranger, doubts = untrained(task, settings, cast, fronts)
    moved, warnings = move(task, settings, cast, fronts, stranger)
    return Outcome(moved, cast.people[cast.subjects :], [*doubts, *warnings])
