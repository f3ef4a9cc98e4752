"""Unified Concept Editing (Gandikota et al., 2024): one least-squares solve, for every layer.

With rows x mapped to where the anchor's rows y went, and rows p left alone:
W' = W (rI + Σ y xᵀ + Σ p pᵀ) (rI + Σ x xᵀ + Σ p pᵀ)⁻¹.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from unlearning.concept import settings
from unlearning.concept.contexts import Kind
from unlearning.concept.methods import mixup
from unlearning.concept.methods.base import Method
from unlearning.concept.text import Text
from unlearning.progress import Progress, chunks

_Settings = TypeVar("_Settings", bound=settings.Uce)
_AT_ONCE = 32


class Edit:
    """The sums of the formula, for the matrices that read one kind of row."""

    def __init__(self, matrices: Sequence[Tensor], ridge: float) -> None:
        self.matrices, width = matrices, matrices[0].shape[1]
        self._wanted = ridge * torch.eye(width, dtype=torch.float64, device=matrices[0].device)
        self._given = self._wanted.clone()

    def map(self, rows: Tensor, onto: Tensor, weight: float) -> None:
        rows = rows.double()
        self._wanted.addmm_(onto.double().T, rows, alpha=weight)
        self._given.addmm_(rows.T, rows, alpha=weight)

    def keep(self, rows: Tensor, weight: float) -> None:
        rows = rows.flatten(0, -2).double()
        both = weight * rows.T @ rows
        self._wanted += both
        self._given += both

    def apply(self) -> None:
        factor = torch.linalg.solve(self._given, self._wanted, left=False).float()
        for matrix in self.matrices:
            matrix.copy_(matrix.float() @ factor)


class Uce(Method[_Settings]):
    @torch.no_grad()
    def run(self, checkpoint: Path | None, progress: Progress) -> None:
        torch.manual_seed(self.seed)
        tokens, pooled = Edit(self.matrices(), self.settings.ridge), self._pooled_edit()
        for done, (words, anchor, text, aim) in enumerate(self.encoded(), start=1):
            weight = self.settings.erase_weight / len(text)
            tokens.map(*self.aligned(words, text, anchor, aim), weight)
            if pooled:
                pooled.map(text.pooled, aim.pooled.expand_as(text.pooled), weight)
            progress("Erasing", done / len(self.plan.pairs))
        anchors = dict.fromkeys(pair.anchored for pair in self.plan.pairs)
        for text in self.in_batches(["", *anchors, *self.plan.retained]):
            tokens.keep(text.hidden, self.settings.retain_weight)
            if pooled:
                pooled.keep(text.pooled, self.settings.retain_weight)
        for edit in filter(None, (tokens, pooled)):
            edit.apply()

    def matrices(self) -> list[Tensor]:
        return [matrix.data for matrix in self.model.family.token_matrices()]

    def in_batches(self, prompts: Sequence[str]) -> Iterator[Text]:
        for some in chunks(prompts, _AT_ONCE):
            yield self.model.encode(some, padding=self.settings.padding)

    def encoded(self) -> list[tuple[str, str, Text, Text]]:
        """Each wording and its anchor, with their encodings."""
        pairs, settings = self.plan.pairs, self.settings
        aims = self._each(pair.anchored for pair in pairs)
        if self.plan.is_diversified:
            others = {kind: mixup.partners(kind, settings.contexts) for kind in Kind}
            wordings = [(pair.words, others[pair.target.kind]) for pair in pairs]
            batches = chunks(wordings, _AT_ONCE)
            texts = [text for some in batches for text in mixup.mixed(self.model, some, settings)]
        else:
            plain = self._each(pair.words for pair in pairs)
            texts = [plain[pair.words] for pair in pairs]
        return [
            (p.words, p.anchored, t, aims[p.anchored]) for p, t in zip(pairs, texts, strict=True)
        ]

    def aligned(self, words: str, text: Text, anchor: str, aim: Text) -> tuple[Tensor, Tensor]:
        """In each stream, from each one's last word into the padding, cut to the same length."""
        streams, given, wanted = self.model.family.streams, [], []
        parts = (each.hidden.chunk(len(streams), dim=1) for each in (text, aim))
        for number, rows, onto in zip(streams, *parts, strict=True):
            reader = self.model.readers[number]
            ours, theirs = (reader.span(each, each).stop - 1 for each in (words, anchor))
            count = min(rows.shape[1] - ours, onto.shape[1] - theirs, 2 + self.settings.padding)
            # An encoder that reads both ways puts the whole name into its earlier words too.
            steps = torch.arange(0 if reader.is_causal else -ours, count)
            given.append(rows[:, ours + steps].flatten(0, 1))
            wanted.append(
                onto[:, theirs + steps.clamp(min=0)].repeat(len(rows), 1, 1).flatten(0, 1)
            )
        return torch.cat(given), torch.cat(wanted)

    def _each(self, prompts: Iterable[str]) -> dict[str, Text]:
        distinct = list(dict.fromkeys(prompts))
        texts = [batch[[n]] for batch in self.in_batches(distinct) for n in range(len(batch))]
        return dict(zip(distinct, texts, strict=True))

    def _pooled_edit(self) -> Edit | None:
        """Most families also read the whole prompt's vector, which would still draw the concept."""
        if not (matrices := self.model.family.pooled_matrices()):
            return None
        width = self.model.blank().pooled.shape[1]
        return Edit([matrix.data[:, :width] for matrix in matrices], self.settings.ridge)
