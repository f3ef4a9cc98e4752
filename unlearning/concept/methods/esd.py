"""Erased Stable Diffusion (Gandikota et al., 2023): predict the anchor, and a little beyond it."""

from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.batches import Batch
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.trainables import Trainable


class Esd(TrainedMethod[settings.Esd]):
    def make_trainable(self) -> Trainable:
        return self.of_denoiser(self.settings.scope, self.settings.rank)

    def loss(self, batch: Batch) -> Tensor:
        points = batch.erased
        anchor = self.original(points, batch.anchors)
        aim = self.pushed_away(self.original(points), anchor)
        return mse_loss(self.edited(points), aim) + mse_loss(
            self.edited(points, batch.anchors), anchor
        )
