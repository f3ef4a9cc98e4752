"""Choose an erasure's prompts: what is pushed where, and what must stay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from unlearning.concept.contexts import BARE, LEVELS, Context, Kind, Side, built_in, phrases
from unlearning.concept.model import ConceptModel
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.settings import Settings, Stepped
from unlearning.concept.targets import Target, neighbours_of
from unlearning.face.arrays import Pixels

Detector = Callable[[Pixels], NDArray[np.bool_]]
"""Says of each picture whether it shows one concept."""

_FILTER_SEEDS, _SPARE = 2, 2
_RETAIN_CONTEXTS = 4


@dataclass(frozen=True)
class Pair:
    """`words` name or describe the concept, and go in the context's slot."""

    context: Context
    words: str
    target: Target

    @property
    def prompt(self) -> str:
        return self.context.of(self.words)

    @property
    def anchored(self) -> str:
        return self.context.of(self.target.stand_in)


@dataclass(frozen=True)
class Plan:
    """`similar` names what is most like a target, and `near` has that in contexts.

    `retained` are all the prompts to be kept. `judges` are those that know a target.
    """

    pairs: list[Pair]
    similar: list[str]
    near: list[str]
    retained: list[str]
    is_diversified: bool
    warnings: list[str]
    judges: list[Detector] = field(repr=False)


def plan_for(
    model: ConceptModel,
    targets: Sequence[Target],
    retain: Sequence[str],
    settings: Settings,
    *,
    is_diversified: bool,
    judges: Sequence[Detector | None],
) -> Plan:
    pairs, warnings = [], []
    for number, (target, sees) in enumerate(zip(targets, judges, strict=True), start=1):
        wordings = [target.name, *(target.descriptions if settings.descriptions else ())]
        wordings += _tokens_for(model, sees)
        pairs += [Pair(BARE, words, target) for words in wordings]
        if is_diversified and isinstance(settings, Stepped):
            contexts = _producing(
                model, target, _contexts(target, settings), settings.contexts, sees
            )
            pairs += [Pair(context, words, target) for context in contexts for words in wordings]
            if sees is None:
                warnings.append(f"Concept {number} has no judge, so its contexts are unfiltered.")
            elif len(contexts) < settings.contexts:
                warnings.append(f"Only {len(contexts)} contexts produce concept {number}.")
    others = [(name, targets[0].kind) for name in retain]
    if not retain:
        others = [
            (words, member.kind)
            for member in neighbours_of(model, targets)
            for words in (member.name, *member.descriptions[Side.ERASURE :: 2])
        ]
    if not others:
        warnings.append("Nothing was named to retain, so similar concepts may be erased too.")
    general = [(words, Kind.OBJECT) for words in phrases("general")[Side.ERASURE :: 2]]
    nearest = others[: 9 * len(targets)]
    return Plan(
        pairs,
        similar=[words for words, _ in nearest],
        near=_in_contexts(nearest),
        retained=_in_contexts([*others, *general]),
        is_diversified=is_diversified,
        warnings=warnings,
        judges=list(filter(None, judges)),
    )


def _contexts(target: Target, settings: Stepped) -> list[Context]:
    """Without a level, all are taken in turn."""
    levels = LEVELS if settings.level is None else [settings.level]
    each = [built_in(target.kind, n, Side.ERASURE, _SPARE * settings.contexts) for n in levels]
    return list(target.contexts or filter(None, chain.from_iterable(zip_longest(*each))))


def _producing(
    model: ConceptModel,
    target: Target,
    contexts: Sequence[Context],
    count: int,
    sees: Detector | None,
) -> list[Context]:
    """The paper's filter: a context stays if the model draws the concept in it at every seed."""
    if sees is None:
        return list(contexts[:count])
    kept: list[Context] = []
    for start in range(0, min(len(contexts), _SPARE * count), count):
        if len(kept) < count:
            some = contexts[start : start + count]
            hits = _hits(model, [context.of(target.name) for context in some], sees)
            kept += [context for context, row in zip(some, hits, strict=True) if row.all()]
    return kept[:count]


def _tokens_for(model: ConceptModel, sees: Detector | None) -> list[str]:
    """A learned token that draws the concept is another name for it."""
    if not (sees and (tokens := model.origin.learned_tokens)):
        return []
    hits = _hits(model, tokens, sees)
    return [token for token, row in zip(tokens, hits, strict=True) if row.any()]


def _hits(model: ConceptModel, prompts: Sequence[str], sees: Detector) -> NDArray[np.bool_]:
    asked = [prompt for prompt in prompts for _ in range(_FILTER_SEEDS)]
    pictures = draw(model, asked, range(len(asked)), Sampler.usual(model))
    return sees(pictures).reshape(-1, _FILTER_SEEDS)


def _in_contexts(concepts: Sequence[tuple[str, Kind]]) -> list[str]:
    """Alike for both forms of a method, so that they differ only in how the target is asked for."""
    each = {
        (kind, level): built_in(kind, level, Side.ERASURE, 50)
        for kind in {kind for _, kind in concepts}
        for level in range(_RETAIN_CONTEXTS)
    }
    return [
        context.of(words)
        for n, (words, kind) in enumerate(concepts)
        for context in (BARE, *(c[n % len(c)] for (k, _), c in each.items() if k is kind))
    ]
