"""DDIM with guidance. Each picture has a seed of its own, so batches change nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unlearning.concept.model import ConceptModel, Text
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
        return cls(steps=6, guidance=2) if model.origin.is_testbed else cls()


def times_of(model: ConceptModel, steps: int) -> Tensor:
    model.schedule.set_timesteps(steps)
    return torch.as_tensor(model.schedule.timesteps).to(model.device.name)


@torch.no_grad()
def course(
    model: ConceptModel, text: Text, seeds: Sequence[int], sampler: Sampler
) -> Iterator[Tensor]:
    """The latents before each step, and then the clean ones."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def noise() -> Tensor:
        rows = [torch.randn(model.latent_shape, generator=generator) for generator in generators]
        return torch.stack(rows).to(model.device.name)

    count, latents, times = len(text), noise(), times_of(model, sampler.steps)
    if is_guided := sampler.guidance != 1:
        against = model.encode([sampler.negative]) if sampler.negative else model.blank()
        text += against.repeated(count)
    for step, time in enumerate(times):
        yield latents
        inputs, now = latents.repeat(1 + is_guided, 1, 1, 1), time.expand(count)
        output = model.predict(inputs, time.expand(len(inputs)), text)
        output = torch.lerp(output[-count:], output[:count], sampler.guidance)
        clean, direction = model.clean_and_noise(output, latents, now)
        if step + 1 == len(times):
            yield clean
            return
        before, after = model.signal(now), model.signal(times[step + 1].expand(count))
        spread = sampler.eta * ((1 - after) / (1 - before) * (1 - before / after)).sqrt()
        # Past an eta of 1, what is under the root turns negative.
        latents = after.sqrt() * clean + (1 - after - spread**2).abs().sqrt() * direction
        if sampler.eta:
            latents += sampler.boost * spread * noise()


@torch.no_grad()
def draw(
    model: ConceptModel, prompts: Sequence[str] | Text, seeds: Sequence[int], sampler: Sampler
) -> Pixels:
    """One picture for each prompt: [prompts, side, side, 3]."""
    pictures = [np.zeros((0, model.side, model.side, 3), np.uint8)]
    for start in range(0, len(prompts), model.batch_size):
        rows = slice(start, start + model.batch_size)
        some = prompts[rows]
        *_, clean = course(
            model, some if isinstance(some, Text) else model.encode(some), seeds[rows], sampler
        )
        pictures.append(model.pictures(clean))
    return np.concatenate(pictures)
