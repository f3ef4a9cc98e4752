"""Receler (Huang et al., 2024): adapters that act where the concept is, trained under attack."""

from contextlib import ExitStack
from functools import partial
from math import isqrt
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.adapters import cross_attentions
from unlearning.concept.batches import Batch
from unlearning.concept.layout import ADAPTER_FILE
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.text import Text
from unlearning.concept.trainables import Adapted, Trainable

_LEARNED_TOKENS, _MASK_LEVEL, _MAP_SIDE = 16, 0.1, 16


class Receler(TrainedMethod[settings.Receler]):
    changes = ADAPTER_FILE

    def make_trainable(self) -> Trainable:
        return Adapted(self.model, self.settings.width)

    def loss(self, batch: Batch) -> Tensor:
        points, text = batch.erased, self.encoded(batch.erased.prompts)
        named, free = torch.zeros((2, *text.hidden.shape[:2]), device=points.latents.device)
        for row, pair in enumerate(batch.pairs):
            named[row, self.model.readers[0].span(pair.prompt, pair.words)] = 1
            end = self.model.readers[0].span(pair.prompt, pair.prompt).stop
            free[row, end : end + _LEARNED_TOKENS] = 1
        concept, mask = self._concept_and_mask(batch, named)
        aim = self.pushed_away(concept, self.original(points, batch.anchors))
        attacked = self._attack(batch, text, free[..., None], concept)
        # Half of each batch is left as it is, or plain prompts would never be trained on.
        is_attacked = torch.rand(len(text), 1, 1).to(points.latents.device) < 0.5
        hidden = torch.where(is_attacked, attacked, text.hidden)
        loss = mse_loss(self.edited(points, Text(hidden, text.pooled)), aim)
        assert self.model.adapters is not None
        strays = [
            (added * (1 - _resized(mask, added.shape[1]))[..., None]).square().mean()
            for added in self.model.adapters.additions.values()
        ]
        return loss + self.settings.locality * torch.stack(strays).mean()

    def _attack(self, batch: Batch, text: Text, free: Tensor, concept: Tensor) -> Tensor:
        shift = torch.zeros_like(text.hidden, requires_grad=True)
        optimiser = torch.optim.Adam([shift], 0.1, weight_decay=0.1)
        for _ in range(self.settings.attack_steps):
            optimiser.zero_grad()
            revived = self.edited(batch.erased, Text(text.hidden + free * shift, text.pooled))
            mse_loss(revived, concept).backward(inputs=[shift])
            optimiser.step()
        return text.hidden + free * shift.detach()

    def _concept_and_mask(self, batch: Batch, named: Tensor) -> tuple[Tensor, Tensor]:
        """The original's prediction, and where it attends to the concept's tokens."""
        maps: dict[int, list[Tensor]] = {}
        with ExitStack() as hooks:
            for attention in cross_attentions(self.model.denoiser).values():
                note = partial(_note_map, maps, named)
                hooks.enter_context(attention.register_forward_pre_hook(note, with_kwargs=True))
            concept = self.original(batch.erased)
        mean = torch.stack(maps[min(maps, key=lambda size: abs(isqrt(size) - _MAP_SIDE))]).mean(0)
        low, high = mean.aminmax(dim=1, keepdim=True)
        return concept, (mean - low > _MASK_LEVEL * (high - low)).float()


def _note_map(
    maps: dict[int, list[Tensor]], named: Tensor, attention: Any, inputs: Any, options: Any
) -> None:
    queries = attention.head_to_batch_dim(attention.to_q(inputs[0]))
    keys = attention.head_to_batch_dim(attention.to_k(options["encoder_hidden_states"]))
    shares = attention.get_attention_scores(queries, keys).unflatten(0, (len(named), -1)).mean(1)
    maps.setdefault(shares.shape[1], []).append((shares.float() * named[:, None]).sum(-1))


def _resized(mask: Tensor, positions: int) -> Tensor:
    square = mask.view(len(mask), 1, isqrt(mask.shape[1]), -1)
    return torch.as_tensor(functional.interpolate(square, isqrt(positions))).flatten(1)
