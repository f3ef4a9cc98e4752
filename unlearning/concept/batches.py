"""What a step trains on: prompts, with latents on the model's own way to drawing them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unlearning.concept.model import ConceptModel
from unlearning.concept.planning import Pair, Plan
from unlearning.concept.sampling import Sampler, times_of, trajectory
from unlearning.concept.settings import Trained
from unlearning.concept.text import Text
from unlearning.progress import chunks

Encode = Callable[[Sequence[str]], Text]


@dataclass(frozen=True)
class NoisyLatents:
    prompts: list[str]
    latents: Tensor
    times: Tensor

    def __len__(self) -> int:
        return len(self.latents)

    def __getitem__(self, rows: slice) -> "NoisyLatents":
        return NoisyLatents(self.prompts[rows], self.latents[rows], self.times[rows])


@dataclass(frozen=True)
class Batch:
    pairs: list[Pair]
    erased: NoisyLatents
    retained: NoisyLatents | None

    @property
    def anchors(self) -> list[str]:
        return [pair.anchored for pair in self.pairs]


def batches(
    model: ConceptModel,
    encode: Encode,
    plan: Plan,
    settings: Trained,
    count: int,
    draw: random.Random,
) -> list[Batch]:
    """Sampling is most of the cost, so each trajectory gives `reuse` of its latents."""
    size, rows = settings.batch_size, count * settings.batch_size
    trajectories = -(-rows // settings.reuse)
    pairs = draw.choices(plan.pairs, k=trajectories)
    order = draw.sample([n for n in range(trajectories) for _ in range(settings.reuse)], rows)
    erased = _points(model, encode, [pair.prompt for pair in pairs], order, settings, draw)
    retained = None
    if settings.retain_weight:
        # What is most like the target is most at risk.
        pools = [plan.retained, plan.retained, plan.near or plan.retained]
        kept = [draw.choice(draw.choice(pools)) for _ in range(trajectories)]
        retained = _points(model, encode, kept, order, settings, draw)
    return [
        Batch(
            [pairs[n] for n in order[start : start + size]],
            erased[start : start + size],
            retained and retained[start : start + size],
        )
        for start in range(0, rows, size)
    ]


def latents_at(
    model: ConceptModel, text: Text, blank: Text, steps: Sequence[int], settings: Trained, seed: int
) -> Tensor:
    """Each prompt's latents before each step, up to the last of those: [steps, prompts, ...]."""
    sampler = Sampler(settings.sampling_steps, settings.sampling_guidance)
    taken = trajectory(model, text, range(seed, seed + len(text)), sampler, blank)
    return torch.stack([next(taken) for _ in range(max(steps) + 1)])


@torch.no_grad()
def _points(
    model: ConceptModel,
    encode: Encode,
    prompts: list[str],
    order: list[int],
    settings: Trained,
    draw: random.Random,
) -> NoisyLatents:
    steps = [draw.randrange(settings.sampling_steps) for _ in order]
    parts = [
        latents_at(
            model, encode(some), model.as_blank(encode([""])), steps, settings, draw.getrandbits(40)
        )
        for some in chunks(prompts, model.batch_size)
    ]
    times = times_of(model, settings.sampling_steps)[steps]
    return NoisyLatents([prompts[n] for n in order], torch.cat(parts, dim=1)[steps, order], times)
