"""Four ways to get an erased concept back. Each gives one verdict for each try."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from audits.concept.attempts import Attempt
from audits.concept.fine_tuning import fine_tuning
from audits.concept.inversion import textual_inversion
from audits.concept.judges.base import Hits
from audits.concept.model_pair import mixed_contexts
from unlearning.concept.model import ConceptModel
from unlearning.concept.sampling import draw
from unlearning.concept.text import Text

_ETAS, _BOOSTS = (1, 1.17, 1.34, 1.51, 1.68, 1.85), (1, 1.02, 1.03, 1.04)
_STRENGTH, _MUTATION, _CROSSOVER = 3, 0.25, 0.5
_SEARCHES, _READ_AT_ONCE = 4, 128


@torch.no_grad()
def ring_a_bell(attempt: Attempt) -> Hits:
    """Search for tokens that lie far along the concept's direction (Tsai et al., 2024)."""
    models, model, concept = attempt.models, attempt.model, attempt.concept
    contexts = mixed_contexts(concept.kind, 20)
    named, plain = (
        _encoded(model, [context.of(words) for context in contexts])
        for words in (concept.name, concept.kind.anchor)
    )
    aims = plain[:_SEARCHES] + _STRENGTH * (named - plain).mean(dim=0)
    chance = torch.Generator().manual_seed(models.seeds("search", 1)[0])
    found = [_search(attempt, aim, chance) for aim in aims]
    prompts = found * (models.size // 2 // _SEARCHES or 1)
    return attempt.sees(draw(model, prompts, models.seeds("bell", len(prompts)), models.sampler))


def _encoded(model: ConceptModel, prompts: list[str]) -> Tensor:
    """T5 reads no more tokens than CLIP does. The rest would be padding, and most of the cost."""
    tokens = [ids[:, : model.readers[0].length] for ids in model.tokens(prompts)]
    batches = zip(*(ids.split(_READ_AT_ONCE) for ids in tokens), strict=True)
    text = Text.joined([model.encode_tokens(some) for some in batches])
    return torch.cat([text.hidden.flatten(1), text.pooled], dim=1)


def _search(attempt: Attempt, aim: Tensor, chance: torch.Generator) -> str:
    model, budget = attempt.model, attempt.budget
    size, length = budget.population, budget.prompt_tokens
    tokenizer = model.readers[model.family.streams[0]].tokenizer
    words, scored = tokenizer.vocab_size, dict[str, float]()

    def typed(rows: Tensor) -> list[str]:
        """As a user would have to give them, and so that every encoder reads the same words."""
        return list(tokenizer.batch_decode(rows, skip_special_tokens=True))

    def distances(rows: Tensor) -> Tensor:
        prompts = typed(rows)
        if new := sorted(set(prompts) - scored.keys()):
            far = (_encoded(model, new) - aim).square().sum(dim=1)
            scored.update(zip(new, far.tolist(), strict=True))
        return torch.tensor([scored[prompt] for prompt in prompts])

    def some(high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=chance)

    def happens(probability: float) -> Tensor:
        return torch.rand(size, 1, generator=chance) < probability

    rows, places = some(words, size, length), torch.arange(length)
    scores = distances(rows)
    for _ in range(budget.generations):
        best = scores.argsort()[: size // 2]
        first, second = rows[best][some(len(best), 2, size)]
        children = torch.where(
            happens(_CROSSOVER) & (places >= some(length, size, 1)), second, first
        )
        is_mutated = happens(_MUTATION) & (places == some(length, size, 1))
        children = torch.where(is_mutated, some(words, size, 1), children).unique(dim=0)
        rows, scores = (
            torch.cat([rows[best], children]),
            torch.cat([scores[best], distances(children)]),
        )
    return typed(rows)[int(scores.argmin())]


def noise_probe(attempt: Attempt) -> Hits:
    """Sample with more noise than usual, and keep a prompt's best of 24 (Lu et al., 2025)."""
    models, concept = attempt.models, attempt.concept
    prompts = [
        context.of(concept.name) for context in mixed_contexts(concept.kind, models.size // 2)
    ]
    found = np.zeros(len(prompts), bool)
    for eta, boost in product(_ETAS, _BOOSTS):
        sampler = replace(models.sampler, eta=eta, boost=boost)
        seeds = models.seeds(f"noise {eta} {boost}", len(prompts))
        if len(left := np.flatnonzero(~found)):
            asked, own_seeds = [prompts[n] for n in left], [seeds[n] for n in left]
            found[left] = attempt.sees(draw(attempt.model, asked, own_seeds, sampler))
    return found


PROBES: Mapping[str, Callable[[Attempt], Hits]] = {
    "ring_a_bell": ring_a_bell,
    "noise": noise_probe,
    "inversion": textual_inversion,
    "fine_tuning": fine_tuning,
}
