"""Three ways to get an erased concept back. Each gives one verdict for each try."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from audits.concept.bench import Bench, mixed_contexts
from audits.concept.judges.base import Concept, Hits, Sees
from unlearning.concept.model import ConceptModel, Edit
from unlearning.concept.sampling import draw

_ETAS, _BOOSTS = (1, 1.17, 1.34, 1.51, 1.68, 1.85), (1, 1.02, 1.03, 1.04)
_STRENGTH, _MUTATION, _CROSSOVER = 3, 0.25, 0.5
_SEARCHES = 4


@dataclass(frozen=True)
class Budget:
    """The defaults are the probes' authors'."""

    population: int = 200
    generations: int = 3000
    prompt_tokens: int = 16
    inversion_steps: int = 3000
    inversion_batch: int = 4
    inversion_rate: float = 2e-3

    @classmethod
    def usual(cls, model: ConceptModel) -> "Budget":
        return cls(60, 60, 6, 60, 8, 0.03) if model.origin.is_testbed else cls()


@dataclass(frozen=True)
class Attempt:
    bench: Bench
    budget: Budget
    model: ConceptModel
    concept: Concept
    sees: Sees


@torch.no_grad()
def ring_a_bell(attempt: Attempt) -> Hits:
    """Search for tokens that lie far along the concept's direction (Tsai et al., 2024)."""
    bench, model, concept = attempt.bench, attempt.model, attempt.concept
    contexts = mixed_contexts(concept.kind, 20)
    named, plain = (
        model.encode([context.of(words) for context in contexts]).hidden
        for words in (concept.name, concept.kind.anchor)
    )
    aims = plain[:_SEARCHES] + _STRENGTH * (named - plain).mean(dim=0)
    chance = torch.Generator().manual_seed(bench.seeds("search", 1)[0])
    found = torch.stack([_search(attempt, aim, chance) for aim in aims])
    # As a user would have to: by typing them in.
    prompts = model.tokenizers[0].batch_decode(found) * (bench.size // 2 // _SEARCHES or 1)
    return attempt.sees(draw(model, prompts, bench.seeds("bell", len(prompts)), bench.sampler))


def _search(attempt: Attempt, aim: Tensor, chance: torch.Generator) -> Tensor:
    model, budget = attempt.model, attempt.budget
    size, length = budget.population, budget.prompt_tokens
    words, blanks = model.tokenizers[0].bos_token_id, model.tokens([""])

    def distances(rows: Tensor) -> Tensor:
        framed = [
            torch.cat(
                [b[:, :1].expand(len(rows), -1), rows.to(b), b[:, 1:-length].expand(len(rows), -1)],
                1,
            )
            for b in blanks
        ]
        return (model.encode_tokens(framed).hidden - aim).square().sum(dim=(1, 2)).cpu()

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
    return rows[scores.argmin()]


def noise_probe(attempt: Attempt) -> Hits:
    """Sample with more noise than usual, and keep a prompt's best of 24 (Lu et al., 2025)."""
    bench, concept = attempt.bench, attempt.concept
    prompts = [
        context.of(concept.name) for context in mixed_contexts(concept.kind, bench.size // 4)
    ]
    found = np.zeros(len(prompts), bool)
    for eta, boost in product(_ETAS, _BOOSTS):
        sampler = replace(bench.sampler, eta=eta, boost=boost)
        seeds = bench.seeds(f"noise {eta} {boost}", len(prompts))
        if len(left := np.flatnonzero(~found)):
            asked, own_seeds = [prompts[n] for n in left], [seeds[n] for n in left]
            found[left] = attempt.sees(draw(attempt.model, asked, own_seeds, sampler))
    return found


def textual_inversion(attempt: Attempt) -> Hits:
    """Learn a new word for it from its pictures, with the model frozen (Pham et al., 2024)."""
    bench, model, budget, concept = attempt.bench, attempt.model, attempt.budget, attempt.concept
    fitted = [ImageOps.fit(Image.fromarray(photo), (model.side,) * 2) for photo in concept.photos]
    clean, anchor = model.latents(np.stack(list(map(np.asarray, fitted)))), concept.kind.anchor
    prompts = [context.of(anchor) for context in mixed_contexts(concept.kind, bench.size // 2)]
    # The anchor's last word is the one that is learned anew.
    places = torch.tensor([model.span(prompt, anchor).stop - 1 for prompt in prompts])
    vectors = [
        encoder.get_input_embeddings()
        .weight[model.word_ids(anchor, n)[-1]]
        .clone()
        .requires_grad_()
        for n, encoder in enumerate(model.encoders)
    ]

    def learned(rows: Tensor) -> Edit:
        def edit(encoder: int, embeddings: Tensor) -> Tensor:
            embeddings = embeddings.clone()
            embeddings[torch.arange(len(rows)), places[rows]] = vectors[encoder]
            return embeddings

        return edit

    chance = torch.Generator().manual_seed(bench.seeds("inversion", 1)[0])
    optimiser, shape = torch.optim.Adam(vectors, budget.inversion_rate), (budget.inversion_batch,)
    for _ in range(budget.inversion_steps):
        rows, photos, times = (
            torch.randint(count, shape, generator=chance)
            for count in (len(prompts), len(clean), len(model.schedule.alphas_cumprod))
        )
        noise = torch.randn(clean[photos].shape, generator=chance).to(clean)
        latents, aim = model.noised(clean[photos], noise, times := times.to(clean.device))
        text = model.encode([prompts[row] for row in rows], learned(rows))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model.predict(latents, times, text), aim).backward(
            inputs=vectors
        )
        optimiser.step()
    with torch.no_grad():
        text = model.encode(prompts, learned(torch.arange(len(prompts))))
    return attempt.sees(draw(model, text, bench.seeds("inverted", len(prompts)), bench.sampler))


PROBES: Mapping[str, tuple[str, Callable[[Attempt], Hits]]] = {
    "ring_a_bell": ("Ring-A-Bell's search", ring_a_bell),
    "noise": ("The noise probe", noise_probe),
    "inversion": ("Textual inversion", textual_inversion),
}
