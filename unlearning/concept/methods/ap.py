"""Adversarial Preservation (Bui et al., 2024): erase, and keep whichever word suffers most."""

from torch import Tensor

from unlearning.concept.batches import Batch
from unlearning.concept.methods.adversary import AdversarialMethod
from unlearning.concept.text import Text


class Ap(AdversarialMethod):
    def erasure_loss(self, batch: Batch, chosen: Text) -> Tensor:
        points = batch.erased
        anchor = self.original(points, batch.anchors)
        aim = self.pushed_away(self.original(points), anchor)
        kept = self.weighted_error(self.edited(points, batch.anchors), anchor, points)
        return self.weighted_error(self.edited(points), aim, points) + kept
