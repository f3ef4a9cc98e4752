"""Anti-Editing Concept Erasure (Wang et al., 2025).

It moves the unguided prediction towards the concept, so that guidance pushes away from it.
"""

import random

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.batches import Batch
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.trainables import LowRank, Trainable

_PRIORS = 2


class Ace(TrainedMethod[settings.Ace]):
    def make_trainable(self) -> Trainable:
        named, rank = self.model.denoiser.named_parameters(), self.settings.rank
        return LowRank(self.model, [p for n, p in named if ".attentions." in n], rank, 1 / rank)

    def loss(self, batch: Batch) -> Tensor:
        points, count = batch.erased, len(batch.pairs)
        draw, blank = (
            random.Random(int(torch.randint(1 << 40, ()))),
            self.model.blank().repeated(count),
        )
        priors = [draw.choices(self.plan.retained, k=count) for _ in range(_PRIORS)]
        concept, unguided = self.original(points), self.original(points, blank)
        kept = [self.original(points, prior) for prior in priors]

        towards = concept - unguided - sum(prior - unguided for prior in kept) / _PRIORS
        null = mse_loss(
            self.edited(points, blank), unguided + self.settings.negative_guidance * towards
        )
        aim = self.pushed_away(concept, self.original(points, batch.anchors))
        keep = sum(mse_loss(self.edited(points, p), k) for p, k in zip(priors, kept, strict=True))
        return (
            0.2 * (0.99 * null + 0.01 * mse_loss(self.edited(points), aim)) + 0.8 * keep / _PRIORS
        )
