"""Erased Stable Diffusion (Gandikota et al., 2023): predict the anchor, and a little beyond it."""

from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.lessons import Lesson
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.trainees import Trainee


class Esd(TrainedMethod[settings.Esd]):
    def make_trainee(self) -> Trainee:
        return self.of_denoiser(self.settings.scope, self.settings.rank)

    def loss(self, lesson: Lesson) -> Tensor:
        points = lesson.erased
        anchor = self.original(points, lesson.anchors)
        aim = self.pushed_away(self.original(points), anchor)
        return mse_loss(self.edited(points), aim) + mse_loss(
            self.edited(points, lesson.anchors), anchor
        )
