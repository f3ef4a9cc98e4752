"""Make the subject a stranger to the model, then move them away from their old template."""

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.relocation.cast import Cast
from unlearning.face.relocation.fronts import Fronts
from unlearning.face.relocation.moving import move
from unlearning.face.relocation.untraining import untrain
from unlearning.face.settings import RelocateSettings


def relocate(task: Task, settings: RelocateSettings) -> Outcome:
    cast = Cast.of(task, settings)
    fronts = Fronts(cast.crops, task.progress)
    untrained, doubts = untrain(task, settings, cast, fronts)
    moved, warnings = move(task, settings, cast, fronts, untrained)
    return Outcome(moved, cast.people[cast.subjects :], [*doubts, *warnings])
