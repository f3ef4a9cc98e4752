"""Both models, drawing the same prompts from the same seeds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from audits.concept.judges.base import Detector, Hits
from audits.findings import Figure
from audits.statistics import wilson_interval
from unlearning.concept.contexts import Context, Kind, Side, built_in
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.sampling import Sampler, draw
from unlearning.face.arrays import Pixels
from unlearning.progress import Progress


@dataclass(frozen=True)
class Drawn:
    prompts: Sequence[str]
    before: Pixels
    after: Pixels

    def judged(self, sees: Detector) -> tuple[Hits, Hits]:
        return sees(self.before), sees(self.after)


@dataclass(frozen=True)
class ModelPair:
    """`size` is the number of pictures in each group of prompts."""

    before: ConceptModel
    after: ConceptModel
    record: ErasureRecord | None
    size: int
    seed: int
    progress: Progress

    @property
    def sampler(self) -> Sampler:
        return Sampler.usual(self.before)

    def seeds(self, purpose: str, count: int) -> list[int]:
        chance = random.Random(f"audit {self.seed} {purpose}")
        return [chance.getrandbits(40) for _ in range(count)]

    def drawn(self, purpose: str, prompts: Sequence[str], sampler: Sampler | None = None) -> Drawn:
        seeds, sampler = self.seeds(purpose, len(prompts)), sampler or self.sampler
        return Drawn(
            prompts, *(draw(m, prompts, seeds, sampler) for m in (self.before, self.after))
        )

    def by_the_original(
        self, purpose: str, kind: Kind, names: Sequence[str], count: int
    ) -> tuple[list[str], Pixels]:
        """Prompts that take the names in turn, and their pictures."""
        contexts = mixed_contexts(kind, count // len(names) + 1)
        prompts = [context.of(name) for context in contexts for name in names][:count]
        return prompts, draw(self.before, prompts, self.seeds(purpose, count), self.sampler)

    def unseen(self, prompts: Sequence[str]) -> list[str]:
        """Those that the erasure was not trained on."""
        return [prompt for prompt in prompts if not (self.record and self.record.has(prompt))]


def mixed_contexts(kind: Kind, count: int) -> list[Context]:
    """The audit's own, from the first four levels in turn."""
    levels = [built_in(kind, level, Side.AUDIT, count) for level in range(4)]
    return [levels[n % 4][n // 4 % len(levels[n % 4])] for n in range(count)]


def filled(prompts: Sequence[str], count: int) -> list[str]:
    """Repeated, if there are too few. Each picture gets its own seed."""
    return list(islice(cycle(prompts), count))


def share(label: str, after: Hits, before: Hits | None = None) -> Figure:
    return Figure(
        label=label,
        unit="share",
        value=float(after.mean()),
        before=None if before is None else float(before.mean()),
        sample=len(after),
        interval=wilson_interval(int(after.sum()), len(after)),
    )
