"""Train the whole denoiser against textual inversion, on the concept's own pictures.

Rival words learn without pause to draw the concept, and each is replaced by a fresh one when its
life is over. The denoiser learns to give them, and the name, what ESD would. STEREO (Srivatsan et
al., 2025) lets the two sides take turns instead, and so meets only a few such words.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from unlearning.concept import settings
from unlearning.concept.lessons import Lesson, Points
from unlearning.concept.methods.loop import TrainedMethod, error
from unlearning.concept.planning import Pair
from unlearning.concept.sampling import Sampler, course
from unlearning.concept.targets import Target
from unlearning.concept.text import WORD_TOKENS, Word
from unlearning.concept.trainees import Trainee, Weights

_LENGTHS, _RANDOM_STARTS = (2, 4, 6, 8, 8), 0.7
# Times are drawn to these powers, which favour the noisy ones. There the prompt decides.
_ERASED_LEAN, _KEPT_LEAN = 0.3, 0.6


@dataclass(frozen=True)
class Bout(Lesson):
    """`truth` is what would draw the concept from `erased`. `turn` counts this concept's bouts."""

    truth: Tensor
    turn: int


class Robust(TrainedMethod[settings.Robust]):
    warm_up = 10

    def make_trainee(self) -> Trainee:
        return Weights.of_denoiser(self.model, self.settings.scope)

    def opponents(self) -> list[torch.optim.Optimizer]:
        return [self._learner] if self.settings.rivals else []

    def lessons(self, steps: range, draw: random.Random) -> list[Lesson]:
        return [self._bout(step, draw) for step in steps]

    def loss(self, lesson: Lesson) -> Tensor:
        assert isinstance(lesson, Bout)
        points, words = lesson.erased, self.words(lesson)
        text = self.model.encode(points.prompts[len(words) :])
        if words:
            contexts = [pair.context for pair in lesson.pairs[: len(words)]]
            text = self.model.encode_learned(contexts, words) + text
        output = self.edited(points, text)
        self.teach_rivals(output[: len(words)], lesson)
        anchor = self.original(points, lesson.anchors)
        # A rival that is no nearer than the anchor may be drawing something else, which must stay.
        is_near = _errors(output, lesson.truth) < _errors(anchor, lesson.truth)
        is_near[len(words) :] = True
        weights = torch.where(is_near, 1, self.settings.stray_weight)
        return (weights * _errors(output, self.pushed_away(lesson.truth, anchor))).mean()

    def words(self, bout: Bout) -> list[Word]:
        """Each rival, twice. Their lives are staggered, so that some are always well trained."""
        target, words, life = bout.pairs[0].target, [], self.settings.rival_life
        for number, rival in enumerate(self._rivals[target]):
            generation, age = divmod(bout.turn + number * life // self.settings.rivals, life)
            start = self._start(target, random.Random(f"{self.seed} {number} {generation}"))
            if age == 0 or bout.turn == 0:
                for vectors, first in zip(rival, start, strict=True):
                    vectors.data[: len(first)] = first
                    self._learner.state.pop(vectors, None)
            words.append([v[: len(first)].clone() for v, first in zip(rival, start, strict=True)])
        return 2 * words

    def teach_rivals(self, output: Tensor, bout: Bout) -> None:
        if own := [vectors for rival in self._rivals[bout.pairs[0].target] for vectors in rival]:
            self._learner.zero_grad()
            error(output, bout.truth[: len(output)]).backward(inputs=own, retain_graph=True)
            self._learner.step()

    def _start(self, target: Target, draw: random.Random) -> Word:
        if draw.random() >= _RANDOM_STARTS:
            nearest = self.plan.similar[: len(self.plan.similar) // 3 + 1]
            return self.model.word(draw.choice([target.name, target.stand_in, *nearest]))
        length, tables = draw.choice(_LENGTHS), [reader.table for reader in self.model.readers]
        return [table[draw.choices(range(len(table)), k=length)] for table in tables]

    def _bout(self, step: int, draw: random.Random) -> Bout:
        """The concepts take turns."""
        settings, (turn, number) = self.settings, divmod(step, len(self._own))
        pairs, clean = list(self._own.values())[number]
        rows = draw.choices(range(len(pairs)), k=2 * settings.rivals + settings.batch_size)
        chosen = [pairs[row] for row in rows]
        erased, truth = self._noised([pair.prompt for pair in chosen], clean[rows], _ERASED_LEAN)
        retained = None
        if settings.retain_weight:
            kept = draw.choices(self._kept_prompts, k=settings.retain_batch_size)
            pictures = torch.stack([self._kept[prompt] for prompt in kept])
            retained, _ = self._noised(kept, pictures, _KEPT_LEAN)
        return Bout(chosen, erased, retained, truth, turn)

    def _noised(self, prompts: list[str], clean: Tensor, lean: float) -> tuple[Points, Tensor]:
        times = self.model.noising.at(torch.rand(len(clean)) ** lean).to(clean.device)
        latents, truth = self.model.noising.noised(clean, torch.randn(clean.shape).to(clean), times)
        return Points(prompts, latents, times), truth

    @cached_property
    def _own(self) -> dict[Target, tuple[list[Pair], Tensor]]:
        """Each concept's pictures, as the original draws them."""
        own, draw = {}, random.Random(self.seed)
        for target in self._targets:
            its_own = [pair for pair in self.plan.pairs if pair.target == target]
            pairs = draw.choices(its_own, k=self.settings.pictures)
            own[target] = pairs, self._drawn([pair.prompt for pair in pairs], draw)
        return own

    @cached_property
    def _kept_prompts(self) -> list[str]:
        """What is most like a concept is most at risk, and so is here several times."""
        plan, draw, most = self.plan, random.Random(self.seed), self.settings.pictures

        def some(prompts: Sequence[str], count: int) -> list[str]:
            return draw.sample(prompts, min(count, len(prompts)))

        anchors = some(list(dict.fromkeys(pair.anchored for pair in plan.pairs)), most // 2)
        near = 2 * plan.near + 4 * plan.near[: len(plan.near) // 3]
        kept = [*some(plan.retained, 8 * most), *near, *anchors]
        return kept + [""] * (1 + len(kept) // 50)

    @cached_property
    def _kept(self) -> dict[str, Tensor]:
        prompts = list(dict.fromkeys(self._kept_prompts))
        return dict(zip(prompts, self._drawn(prompts, random.Random(self.seed)), strict=True))

    def _drawn(self, prompts: list[str], draw: random.Random) -> Tensor:
        sampler, parts = Sampler.usual(self.model), []
        with torch.no_grad(), self.trainee.off():
            for start in range(0, len(prompts), self.model.batch_size):
                text = self.model.encode(prompts[start : start + self.model.batch_size])
                seeds = [draw.getrandbits(40) for _ in range(len(text))]
                *_, clean = course(self.model, text, seeds, sampler)
                parts.append(clean)
        return torch.cat(parts)

    @cached_property
    def _targets(self) -> list[Target]:
        return list(dict.fromkeys(pair.target for pair in self.plan.pairs))

    @cached_property
    def _rivals(self) -> dict[Target, list[Word]]:
        """Each has room for the longest word, since a checkpoint needs fixed shapes."""

        def room() -> Word:
            tables = (reader.table for reader in self.model.readers)
            return [nn.Parameter(torch.zeros_like(table[:WORD_TOKENS])) for table in tables]

        return {target: [room() for _ in range(self.settings.rivals)] for target in self._targets}

    @cached_property
    def _learner(self) -> torch.optim.Optimizer:
        learned = [vectors for own in self._rivals.values() for rival in own for vectors in rival]
        return torch.optim.Adam(learned, self.settings.rival_rate)


def _errors(ours: Tensor, aim: Tensor) -> Tensor:
    """Of each row."""
    return (ours - aim).square().flatten(1).mean(dim=1)
