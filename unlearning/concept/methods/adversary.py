"""What AP and AGE share: a learned choice of the word that the erasure is harming most."""

import random
from abc import abstractmethod
from functools import cached_property

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch.nn import functional

from unlearning.concept import settings
from unlearning.concept.batches import Batch, NoisyLatents, latents_at
from unlearning.concept.methods.loop import TrainedMethod
from unlearning.concept.sampling import times_of
from unlearning.concept.targets import Target
from unlearning.concept.text import Text
from unlearning.concept.trainables import Trainable
from unlearning.progress import chunks

_VOCABULARY, _NEAREST = 3000, 1000
# Weighing by (1 - signal) / signal reaches 172 on Stable Diffusion 1.4, and no limit on others.
_MOST_WEIGHT = 172


class AdversarialMethod(TrainedMethod[settings.Adversarial]):
    @abstractmethod
    def erasure_loss(self, batch: Batch, chosen: Text) -> Tensor: ...

    def make_trainable(self) -> Trainable:
        return self.of_denoiser(self.settings.scope, self.settings.rank)

    def opponents(self) -> list[torch.optim.Optimizer]:
        return [self._chooser]

    def loss(self, batch: Batch) -> Tensor:
        pair = batch.pairs[0]
        with torch.no_grad():
            candidates = self.model.encode(list(map(pair.context.of, self._words[pair.target])))
        shares = functional.gumbel_softmax(
            self._logits[pair.target], self.settings.temperature, hard=True
        )
        chosen = Text(
            *(torch.tensordot(shares, part, 1)[None] for part in vars(candidates).values())
        )
        fixed = candidates[[int(shares.argmax())]]
        points = self._points_of(fixed)
        kept = self.original(points, fixed)
        harm = self.weighted_error(self.edited(points, chosen), kept, points)
        self._chooser.zero_grad()
        harm.backward(inputs=[self._logits[pair.target]], retain_graph=True)
        self._chooser.step()
        return self.erasure_loss(batch, fixed) + harm

    def weighted_error(self, ours: Tensor, aim: Tensor, points: NoisyLatents) -> Tensor:
        """That of the predicted clean latents."""
        signal = self.model.schedule.shares(points.times)[0] ** 2
        is_noise = self.model.schedule.scheduler.config.prediction_type == "epsilon"
        weight = ((1 - signal) / signal).clamp(max=_MOST_WEIGHT) if is_noise else 1 - signal
        return torch.mean(weight * (ours - aim) ** 2)

    def _points_of(self, text: Text) -> NoisyLatents:
        draw = random.Random(int(torch.randint(1 << 40, ())))
        step = draw.randrange(self.settings.sampling_steps)
        blank, seed = self.model.blank(), draw.getrandbits(40)
        latents = latents_at(self.model, text, blank, [step], self.settings, seed)[step]
        return NoisyLatents([], latents, times_of(self.model, self.settings.sampling_steps)[[step]])

    @cached_property
    def _logits(self) -> dict[Target, nn.Parameter]:
        return {
            target: nn.Parameter(torch.zeros(len(words), device=self.model.device.name))
            for target, words in self._words.items()
        }

    @cached_property
    def _chooser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self._logits.values(), self.settings.choice_rate, maximize=True)

    @cached_property
    @torch.no_grad()
    def _words(self) -> dict[Target, list[str]]:
        """For each concept, one word from each cluster of those nearest to it."""
        words, chosen = self.other_words[:_VOCABULARY], {}
        meanings = torch.cat([self._meanings(some) for some in chunks(words, 100)])
        for target in dict.fromkeys(pair.target for pair in self.plan.pairs):
            near = torch.cdist(self._meanings([target.name]), meanings)[0].argsort()[:_NEAREST]
            count = min(self.settings.candidates, len(near))
            centres, _ = kmeans2(meanings[near].numpy(), count, minit="points", rng=self.seed)
            nearest = torch.cdist(torch.from_numpy(centres), meanings[near]).argmin(dim=1)
            chosen[target] = [words[n] for n in near[nearest].unique()]
        return chosen

    def _meanings(self, words: list[str]) -> Tensor:
        return self.model.encode(words).hidden.mean(dim=1).cpu()
