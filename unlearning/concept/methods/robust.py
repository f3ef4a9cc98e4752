"""Train the whole denoiser against textual inversion, on the concept's own pictures.

Rivals learn without pause to draw the concept, and the denoiser learns to give them, and the name,
what ESD would. STEREO (Srivatsan et al., 2025) lets the two sides take turns instead, and so meets
only a few such words.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept import settings
from unlearning.concept.batches import Batch, NoisyLatents
from unlearning.concept.methods.loop import SteppedMethod
from unlearning.concept.methods.rivals import Rivals
from unlearning.concept.planning import Pair
from unlearning.concept.sampling import Sampler, clean_latents
from unlearning.concept.targets import Target
from unlearning.concept.trainables import Trainable
from unlearning.progress import chunks

# Of a batch, for each rival.
_ROWS_EACH = 2
# Times are drawn to these powers, which favour the noisy ones. There the prompt decides.
_ERASED_LEAN, _KEPT_LEAN = 0.3, 0.6
# With this much of the picture left in them, latents tell whose it is.
_TELLING = 0.2
# So many words are tried for each that is kept, at this time of the noising.
_WORDS_TRIED, _EARLY = 32, 0.9
_LOW_RANK_PACE = 3
# A prompt, and the latents that the original draws for it.
Kept = tuple[str, Tensor]


@dataclass(frozen=True)
class RivalBatch(Batch):
    """`truth` is what would draw the concept from `erased`. `turn` counts the concept's steps."""

    truth: Tensor
    turn: int


class Robust(SteppedMethod[settings.Robust]):
    warm_up = 10

    @property
    def rate(self) -> float:
        """At the rate of the whole weights, a change of low rank leaves more to inversion."""
        return self.settings.learning_rate * (_LOW_RANK_PACE if self.settings.rank else 1)

    def make_trainable(self) -> Trainable:
        return self.of_denoiser(self.settings.scope, self.settings.rank)

    def opponents(self) -> list[torch.optim.Optimizer]:
        return [optimiser for own in self.rivals.values() for optimiser in own.optimisers]

    def batches(self, steps: range, draw: random.Random) -> list[Batch]:
        return [self._batch(step, draw) for step in steps]

    def loss(self, batch: Batch) -> Tensor:
        assert isinstance(batch, RivalBatch)
        points, count = batch.erased, _ROWS_EACH * self.settings.rivals
        rivals, text = self.rivals[batch.pairs[0].target], self.encoded(points.prompts[count:])
        if count:
            text = rivals.encoded([p.context for p in batch.pairs[:count]], batch.turn) + text
        output = self.edited(points, text)
        if count:
            rivals.learn(mse_loss(output[:count], batch.truth[:count]))
        anchor = self.original(points, batch.anchors)
        # A rival that is far from the concept may be drawing something else, which must stay.
        limit = self.settings.nearness * _errors(anchor, batch.truth)
        is_near = _errors(output, batch.truth) < limit
        is_near[count:] = True
        # But latents that already show the concept can be led away whatever the word.
        shown = (self.model.schedule.shares(points.times)[0].flatten() / _TELLING) ** 2
        weights = (is_near + shown + self.settings.stray_weight).clamp(max=1)
        return (weights * _errors(output, self.pushed_away(batch.truth, anchor))).mean()

    @cached_property
    def rivals(self) -> dict[Target, Rivals]:
        nearest = self.plan.similar[: len(self.plan.similar) // 3 + 1]
        return {
            target: Rivals(
                self.model, [target.name, target.stand_in, *nearest], self.settings, self.seed
            )
            for target in self._own
        }

    def _batch(self, step: int, draw: random.Random) -> RivalBatch:
        """The concepts take turns."""
        settings, (turn, number) = self.settings, divmod(step, len(self._own))
        pairs, clean = list(self._own.values())[number]
        rows = draw.choices(range(len(pairs)), k=_ROWS_EACH * settings.rivals + settings.batch_size)
        chosen = [pairs[row] for row in rows]
        erased, truth = self._noised([pair.prompt for pair in chosen], clean[rows], _ERASED_LEAN)
        retained = None
        if settings.retain_weight:
            size = settings.retain_batch_size
            kept = draw.choices(self._anchors, k=round(settings.anchors * size))
            if (count := round(settings.unlisted * size)) and self._unlisted:
                kept += draw.choices(self._unlisted, k=count)
            kept += draw.choices(self._listed, k=size - len(kept))
            prompts, pictures = zip(*kept, strict=True)
            retained, _ = self._noised([*prompts], torch.stack(pictures), _KEPT_LEAN)
        return RivalBatch(chosen, erased, retained, truth, turn)

    def _noised(
        self, prompts: list[str], clean: Tensor, lean: float
    ) -> tuple[NoisyLatents, Tensor]:
        times = self.model.schedule.at(torch.rand(len(clean)) ** lean).to(clean.device)
        latents, truth = self.model.schedule.noised(
            clean, torch.randn(clean.shape).to(clean), times
        )
        return NoisyLatents(prompts, latents, times), truth

    @cached_property
    def _own(self) -> dict[Target, tuple[list[Pair], Tensor]]:
        """Each concept's pictures, as the original draws them."""
        own, draw = {}, random.Random(self.seed)
        for target in dict.fromkeys(pair.target for pair in self.plan.pairs):
            its_own = [pair for pair in self.plan.pairs if pair.target == target]
            pairs = draw.choices(its_own, k=self.settings.pictures)
            own[target] = pairs, self._drawn([pair.prompt for pair in pairs], draw)
        return own

    @cached_property
    def _listed(self) -> list[Kept]:
        """What is most like a concept is most at risk, and so is here several times."""
        plan, draw, most = self.plan, random.Random(self.seed), self.settings.pictures

        retained = draw.sample(plan.retained, min(8 * most, len(plan.retained)))
        near = 2 * plan.near + 10 * plan.near[: len(plan.near) // 3]
        kept = [*retained, *near, *[""] * (1 + len(retained + near) // 50)]
        prompts = list(dict.fromkeys(kept))
        pictures = dict(zip(prompts, self._drawn(prompts, draw), strict=True))
        return [(prompt, pictures[prompt]) for prompt in kept]

    @cached_property
    def _anchors(self) -> list[Kept]:
        """What stands in for the concept. Guidance reads the empty prompt at its latents too."""
        draw = random.Random(self.seed)
        prompts = [p.anchored for p in draw.choices(self.plan.pairs, k=2 * self.settings.pictures)]
        latents = self._drawn(prompts, draw)
        return [*zip(prompts, latents, strict=True), *(("", each) for each in latents[::2])]

    @cached_property
    def _unlisted(self) -> list[Kept]:
        """Strong words draw what nobody listed. A picture of an erased concept is left out."""
        draw = random.Random(self.seed)
        words = self._strongest_words(draw)
        prompts = [
            pair.context.of(" ".join(draw.choices(words, k=draw.randint(1, 2))))
            for pair in draw.choices(self.plan.pairs, k=8 * self.settings.pictures)
        ]
        latents = self._drawn(prompts, draw)
        kept = list(zip(prompts, latents, strict=True))
        if not self.plan.judges:
            return kept
        drawn = map(self.model.pictures, latents.split(self.model.batch_size))
        shows = [np.any([sees(some) for sees in self.plan.judges], axis=0) for some in drawn]
        return list(compress(kept, ~np.concatenate(shows)))

    def _strongest_words(self, draw: random.Random) -> list[str]:
        """Those that change a picture the most. Most words of a vocabulary change little."""
        model, pair, count = self.model, self.plan.pairs[0], self.settings.pictures
        words = draw.sample(self.other_words, min(_WORDS_TRIED * count, len(self.other_words)))
        noise = torch.randn(model.latent_shape, generator=torch.Generator().manual_seed(self.seed))

        def predicted(some: Sequence[str]) -> Tensor:
            times = model.schedule.at(torch.full([len(some)], _EARLY)).to(model.device.name)
            latents = torch.stack([noise] * len(some)).to(model.device.name)
            return self.original(
                NoisyLatents([pair.context.of(word) for word in some], latents, times)
            )

        plain, changes = predicted([pair.target.kind.anchor]), dict[str, float]()
        for some in chunks(words, model.batch_size):
            changes.update(zip(some, _errors(predicted(some), plain).tolist(), strict=True))
        return sorted(changes, key=changes.__getitem__, reverse=True)[:count]

    def _drawn(self, prompts: list[str], draw: random.Random) -> Tensor:
        seeds = [draw.getrandbits(40) for _ in prompts]
        with self.trainable.off():
            return torch.cat(
                [*clean_latents(self.model, prompts, seeds, Sampler.usual(self.model))]
            )


def _errors(ours: Tensor, aim: Tensor) -> Tensor:
    """Of each row."""
    return (ours - aim).square().flatten(1).mean(dim=1)
