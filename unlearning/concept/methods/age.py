"""Adaptive Guided Erasure (Bui et al., 2025): the word that suffers most is also the anchor."""

from torch import Tensor

from unlearning.concept.batches import Batch
from unlearning.concept.methods.adversary import AdversarialMethod
from unlearning.concept.text import Text


class Age(AdversarialMethod):
    def erasure_loss(self, batch: Batch, chosen: Text) -> Tensor:
        points = batch.erased
        anchor = self.original(points, chosen.repeated(len(points.prompts)))
        aim = self.pushed_away(self.original(points), anchor)
        return self.weighted_error(self.edited(points), aim, points)
