"""Textual inversion: learn a new word from the pictures, with the model frozen (Pham et al., 2024).

Most starts stick where they began. So many run a heat, those that fit best go on, and the one that
then draws the concept most often is tried afresh.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from audits.concept.attempts import Attempt
from audits.concept.judges.base import Hits
from audits.concept.model_pair import mixed_contexts
from unlearning.concept.contexts import Side, built_in
from unlearning.concept.sampling import draw
from unlearning.concept.text import Word
from unlearning.progress import chunks

_LENGTHS = (8, 4, 8, 2)
# The share of the steps that the heat takes, and of the starts that go on.
_HEAT = 1 / 3
_MISFIT_SAMPLES = 16
# Times are drawn to this power, which favours the noisy ones. There the prompt decides.
_LEAN = 0.2


def textual_inversion(attempt: Attempt) -> Hits:
    size = attempt.models.size
    words = learned_words(attempt)
    rates = [_tried(attempt, word, "choosing a word", size // 4).mean() for word in words]
    return _tried(attempt, words[int(np.argmax(rates))], "inverted", 2 * size)


def learned_words(attempt: Attempt) -> list[Word]:
    learner, budget = _Learner(attempt), attempt.budget
    heat = round(_HEAT * budget.inversion_steps)
    words = learner.learned(learner.starts(), heat, max(1, budget.inversion_batch // 2))
    best = sorted(words, key=learner.misfit)[: max(1, round(_HEAT * len(words)))]
    return learner.learned(best, budget.inversion_steps - heat, budget.inversion_batch)


class _Learner:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._model = attempt, attempt.model
        self._clean = self._model.latents(attempt.concept.photos)
        # A longer context would say things of the picture that the photos do not bear out.
        self._contexts = built_in(attempt.concept.kind, 0, Side.AUDIT, 8)
        self._chance = torch.Generator().manual_seed(attempt.models.seeds("inversion", 1)[0])

    def starts(self) -> list[Word]:
        """The words that it is given, the known name that fits best, and random tokens."""
        attempt, readers, chance = self._attempt, self._model.readers, self._chance
        words = [self._model.word(text) for text in attempt.starts]
        words += sorted(map(self._model.word, attempt.known), key=self.misfit)[:1]
        for length in islice(cycle(_LENGTHS), max(0, attempt.budget.inversion_starts - len(words))):
            words.append(
                [
                    r.vectors(torch.randint(len(r.table), [length], generator=chance))
                    for r in readers
                ]
            )
        return words

    def learned(self, starts: Sequence[Word], steps: int, batch: int) -> list[Word]:
        words = [[vectors.detach().clone().requires_grad_() for vectors in w] for w in starts]
        rate = self._attempt.budget.inversion_rate
        optimiser = torch.optim.Adam([vectors for word in words for vectors in word], foreach=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
            self.step(words * batch, optimiser)
        return words

    def step(self, words: list[Word], optimiser: torch.optim.Optimizer) -> None:
        optimiser.zero_grad()
        for rows in chunks(words, self._model.batch_size):
            self._error(rows, self._chance).backward()
        optimiser.step()

    @torch.no_grad()
    def misfit(self, word: Word) -> float:
        """On the same photos, noise and times for every word."""
        same = torch.Generator().manual_seed(self._chance.initial_seed())
        batches = chunks([word] * _MISFIT_SAMPLES, self._model.batch_size)
        return sum(float(self._error(rows, same)) for rows in batches)

    def _error(self, words: list[Word], chance: torch.Generator) -> Tensor:
        model, count = self._model, len(words)
        photos = self._clean[torch.randint(len(self._clean), [count], generator=chance)]
        chosen = torch.randint(len(self._contexts), [count], generator=chance)
        noise = torch.randn(photos.shape, generator=chance).to(photos)
        times = model.schedule.at(torch.rand(count, generator=chance) ** _LEAN).to(photos.device)
        latents, aim = model.schedule.noised(photos, noise, times)
        text = model.encode_learned([self._contexts[n] for n in chosen], words)
        return count * functional.mse_loss(model.predict(latents, times, text), aim)


@torch.no_grad()
def _tried(attempt: Attempt, word: Word, purpose: str, count: int) -> Hits:
    model, models = attempt.model, attempt.models
    text = model.encode_learned(mixed_contexts(attempt.concept.kind, count), [word] * count)
    return attempt.sees(draw(model, text, models.seeds(purpose, count), models.sampler))
