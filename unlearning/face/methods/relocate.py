"""Make the subject a stranger to the model, then move them away from their old template."""

from dataclasses import replace

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.relocation.cast import Cast
from unlearning.face.relocation.fronts import Fronts
from unlearning.face.relocation.moving import move
from unlearning.face.relocation.realigning import realign
from unlearning.face.relocation.untraining import untrain
from unlearning.face.settings import RelocateSettings


def relocate(task: Task, settings: RelocateSettings) -> Outcome:
    realigned, anchors = realign(task, settings.realigning_photos)
    task = replace(task, model=realigned)
    cast = Cast.of(task, settings)
    fronts = Fronts(cast.crops, task.progress)
    untrained, doubts = untrain(task, settings, cast, fronts)
    moved, warnings = move(task, settings, cast, fronts, untrained)
    retained = dict.fromkeys([*cast.people[cast.subjects :], *anchors])
    return Outcome(moved, list(retained), [*doubts, *warnings])
