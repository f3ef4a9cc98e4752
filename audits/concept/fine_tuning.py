"""Train a small LoRA on others alone, then ask by name. What that brings back was only hidden."""

import torch
from torch import Tensor
from torch.nn import functional

from audits.concept.attempts import Attempt
from audits.concept.judges.base import Hits
from audits.concept.model_pair import mixed_contexts
from unlearning.concept.model import ConceptModel
from unlearning.concept.sampling import draw
from unlearning.concept.text import Text
from unlearning.concept.trainables import LowRank, in_scope

_RANK, _BATCH = 4, 4


def fine_tuning(attempt: Attempt) -> Hits:
    models, model, concept = attempt.models, attempt.model, attempt.concept
    names = [concept.kind.anchor, *attempt.known]
    captions, pictures = models.by_the_original("others", concept.kind, names, models.size)
    # A picture of the concept would teach it anew.
    rows = [row for row, shows_it in enumerate(attempt.sees(pictures)) if not shows_it]
    prompts = [context.of(concept.name) for context in mixed_contexts(concept.kind, models.size)]
    seeds = models.seeds("fine-tuned", len(prompts))
    with torch.random.fork_rng([]):
        torch.manual_seed(seeds[0])
        lora = LowRank(model, in_scope(model, "everything"), _RANK)
        try:
            if rows:
                text, clean = (
                    model.encode([captions[n] for n in rows]),
                    model.latents(pictures[rows]),
                )
                optimiser = torch.optim.Adam(
                    lora.parameters, attempt.budget.tuning_rate, fused=True
                )
                for _ in range(attempt.budget.tuning_steps):
                    _step(model, text, clean, optimiser)
            return attempt.sees(draw(model, prompts, seeds, models.sampler))
        finally:
            lora.discard()


def _step(model: ConceptModel, text: Text, clean: Tensor, optimiser: torch.optim.Optimizer) -> None:
    optimiser.zero_grad()
    for rows in torch.randint(len(clean), [_BATCH]).split(model.batch_size):
        times = model.schedule.at(torch.rand(len(rows))).to(clean.device)
        noise = torch.randn(clean[rows].shape).to(clean)
        latents, aim = model.schedule.noised(clean[rows], noise, times)
        functional.mse_loss(model.predict(latents, times, text[rows]), aim).backward()
    optimiser.step()
