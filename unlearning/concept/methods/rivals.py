"""The robust method's opponents: words that keep learning to draw one concept."""

import random
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.concept import settings
from unlearning.concept.contexts import Context
from unlearning.concept.model import ConceptModel
from unlearning.concept.text import WORD_TOKENS, Text, Word

_LENGTHS, _RANDOM_STARTS = (2, 4, 6, 8, 8), 0.7
# What is left of an offset after each step.
_FADING = 0.97


class Rivals:
    """Every second one also learns an offset to its encoding.

    The text encoder makes words hard to learn, so a few of them miss most of the ways to the
    concept. An offset goes round the encoder, and finds those ways quickly.
    """

    def __init__(
        self, model: ConceptModel, names: Sequence[str], settings: settings.Robust, seed: int
    ) -> None:
        """`names` are what a rival may start from, besides random tokens."""
        self._model, self._names, self._settings, self._seed = model, names, settings, seed
        room, count = [r.vectors([0] * WORD_TOKENS) for r in model.readers], settings.rivals
        self._start = cache(self._drawn_start)
        # Each has room for the longest word, since a checkpoint needs fixed shapes.
        self._words = [[nn.Parameter(torch.zeros_like(v)) for v in room] for _ in range(count)]
        blank = model.encode([""]).repeated(count)
        self._offsets = [nn.Parameter(torch.zeros_like(part)) for part in vars(blank).values()]
        self._has_offset = torch.arange(count, device=model.device.name) % 2 == 1
        learned = [vectors for word in self._words for vectors in word]
        self._learned = [*learned, *self._offsets]
        self.optimisers: list[torch.optim.Optimizer] = [
            # As a group, which may be empty.
            torch.optim.Adam([{"params": learned}], settings.rival_rate),
            torch.optim.Adam(self._offsets, settings.offset_rate),
        ]

    def words(self, turn: int) -> list[Word]:
        """One whose life is over starts afresh. Lives are staggered, so some are always old."""
        words, life = [], self._settings.rival_life
        for number, word in enumerate(self._words):
            generation, age = divmod(turn + number * life // len(self._words), life)
            start = self._start(number, generation)
            if age == 0 or turn == 0:
                for vectors, first in zip(word, start, strict=True):
                    vectors.data[: len(first)] = first
                    self.optimisers[0].state.pop(vectors, None)
            words.append([v[: len(first)].clone() for v, first in zip(word, start, strict=True)])
        return words

    def encoded(self, contexts: Sequence[Context], turn: int) -> Text:
        """The rivals take the contexts in turn."""
        rows = [row % len(self._words) for row in range(len(contexts))]
        words = self.words(turn)
        text = self._model.encode_learned(contexts, [words[row] for row in rows])
        parts = zip(vars(text).values(), self._offsets, strict=True)
        return Text(*(_shifted(part, self._own(offsets)[rows]) for part, offsets in parts))

    def learn(self, error: Tensor) -> None:
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        error.backward(inputs=self._learned, retain_graph=True)
        for optimiser in self.optimisers:
            optimiser.step()
        for offsets in self._offsets:
            offsets.data *= _FADING

    def _own(self, offsets: Tensor) -> Tensor:
        return offsets * self._has_offset.view(-1, *[1] * (offsets.ndim - 1))

    def _drawn_start(self, number: int, generation: int) -> Word:
        draw = random.Random(f"{self._seed} {number} {generation}")
        if draw.random() >= _RANDOM_STARTS:
            return self._model.word(draw.choice(self._names))
        length, readers = draw.choice(_LENGTHS), self._model.readers
        return [r.vectors(draw.choices(range(len(r.table)), k=length)) for r in readers]


def _shifted(rows: Tensor, offsets: Tensor) -> Tensor:
    """Each row keeps its length, and an offset of 1 is as large as a usual entry."""
    length: Tensor = rows.norm(dim=-1, keepdim=True)
    return length * functional.normalize(rows + offsets * length / rows.shape[-1] ** 0.5, dim=-1)
