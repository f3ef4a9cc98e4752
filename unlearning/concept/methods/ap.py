"""Adversarial Preservation (Bui et al., 2024): erase, and keep whichever word suffers most."""

from torch import Tensor

from unlearning.concept.lessons import Lesson
from unlearning.concept.methods.adversary import AdversarialMethod
from unlearning.concept.text import Text


class Ap(AdversarialMethod):
    def erasure_loss(self, lesson: Lesson, chosen: Text) -> Tensor:
        points = lesson.erased
        anchor = self.original(points, lesson.anchors)
        aim = self.pushed_away(self.original(points), anchor)
        kept = self.weighted_error(self.edited(points, lesson.anchors), anchor, points)
        return self.weighted_error(self.edited(points), aim, points) + kept
