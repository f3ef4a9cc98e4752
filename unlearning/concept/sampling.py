"""DDIM with guidance, which for a flow is Euler's method.

Each picture has a seed of its own, so batches change nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unlearning.concept.model import ConceptModel
from unlearning.concept.text import Text
from unlearning.face.arrays import Pixels


@dataclass(frozen=True)
class Sampler:
    """`eta` adds noise at each step, and `boost` multiplies that. The noise probe raises both."""

    steps: int = 50
    guidance: float = 7.5
    negative: str = ""
    eta: float = 0
    boost: float = 1

    @classmethod
    def usual(cls, model: ConceptModel) -> "Sampler":
        family = model.family
        return (
            cls(6, min(2, family.guidance))
            if model.origin.is_small
            else cls(family.steps, family.guidance)
        )


def times_of(model: ConceptModel, steps: int) -> Tensor:
    return model.schedule.times(steps).to(model.device.name)


@torch.no_grad()
def trajectory(
    model: ConceptModel, text: Text, seeds: Sequence[int], sampler: Sampler, against: Text
) -> Iterator[Tensor]:
    """The latents before each step, and then the clean ones. Guidance pushes from `against`."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def noise() -> Tensor:
        rows = [torch.randn(model.latent_shape, generator=generator) for generator in generators]
        return torch.stack(rows).to(model.device.name)

    count, latents, times = len(text), noise(), times_of(model, sampler.steps)
    is_embedded = model.family.embeds_guidance and not sampler.negative
    if is_guided := sampler.guidance != 1 and not is_embedded:
        text += against.repeated(count)
    for step, time in enumerate(times):
        yield latents
        inputs, now = latents.repeat(1 + is_guided, 1, 1, 1), time.expand(count)
        output = model.predict(inputs, time.expand(len(inputs)), text, sampler.guidance)
        output = torch.lerp(output[-count:], output[:count], sampler.guidance)
        clean, direction = model.schedule.clean_and_noise(output, latents, now)
        if step + 1 == len(times):
            yield clean
            return
        kept_now, lost_now = model.schedule.shares(now)
        kept, lost = model.schedule.shares(times[step + 1].expand(count))
        spread = sampler.eta * lost * (1 - (kept_now * lost / (kept * lost_now)) ** 2).sqrt()
        # Past an eta of 1, what is under the root turns negative.
        latents = kept * clean + (lost**2 - spread**2).abs().sqrt() * direction
        if sampler.eta:
            latents += sampler.boost * spread * noise()


@torch.no_grad()
def clean_latents(
    model: ConceptModel, prompts: Sequence[str] | Text, seeds: Sequence[int], sampler: Sampler
) -> Iterator[Tensor]:
    """A batch at a time."""
    against = model.encode([sampler.negative]) if sampler.negative else model.blank()
    for start in range(0, len(prompts), model.batch_size):
        rows = slice(start, start + model.batch_size)
        some = prompts[rows]
        text = some if isinstance(some, Text) else model.encode(some)
        *_, clean = trajectory(model, text, seeds[rows], sampler, against)
        yield clean


def draw(
    model: ConceptModel, prompts: Sequence[str] | Text, seeds: Sequence[int], sampler: Sampler
) -> Pixels:
    """One picture for each prompt: [prompts, side, side, 3]."""
    pictures = map(model.pictures, clean_latents(model, prompts, seeds, sampler))
    return np.concatenate([np.zeros((0, model.side, model.side, 3), np.uint8), *pictures])
