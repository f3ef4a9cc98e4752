"""AdvUnlearn (Zhang et al., 2024): train the text encoder, against a learned first token."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.batches import Batch
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.text import Edit, Text
from unlearning.concept.trainables import Trainable, Weights

_PLAIN_SHARE, _ATTACK_RATE = 0.2, 1e-3


class AdvUnlearn(TrainedMethod[settings.AdvUnlearn]):
    changes = "text_encoder"

    def make_trainable(self) -> Trainable:
        named = [entry for encoder in self.model.encoders for entry in encoder.named_parameters()]
        return Weights(self.model, [each for name, each in named if "embeddings" not in name])

    def encoded(self, prompts: Sequence[str]) -> Text:
        return self.model.encode(prompts)

    def loss(self, batch: Batch) -> Tensor:
        points = batch.erased
        concept = self.original(points)
        aim = self.pushed_away(concept, self.original(points, batch.anchors))
        if not self.settings.attack_steps or torch.rand(()) < _PLAIN_SHARE:
            return mse_loss(self.edited(points), aim)
        prompts = [f"a {prompt}" for prompt in points.prompts]
        vectors = [
            reader.vectors(torch.randint(len(reader.table), ())).clone().requires_grad_()
            for reader in self.model.readers
        ]
        optimiser = torch.optim.Adam(vectors, _ATTACK_RATE)
        for _ in range(self.settings.attack_steps):
            optimiser.zero_grad()
            revived = self.edited(points, self.model.encode(prompts, _first_token(vectors)))
            mse_loss(revived, concept).backward(inputs=vectors)
            optimiser.step()
        return mse_loss(self.edited(points, self.model.encode(prompts, _first_token(vectors))), aim)


def _first_token(vectors: list[Tensor]) -> Edit:
    def edit(encoder: int, embeddings: Tensor) -> Tensor:
        embeddings = embeddings.clone()
        embeddings[:, 1] = vectors[encoder]
        return embeddings

    return edit
