"""What the audit asks of a decoder: how well an embedding denoises a photo, and what it draws."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.crops import CropShape

# Evenly spaced in the log of signal to noise, errors add up to a log-likelihood (Kingma et al.,
# 2021). Outside this range the noise hides the whole face, or nothing but its grain.
_LOG_SIGNAL_TO_NOISE = (-4.5, 2.0)
_TIMESTEPS = 6
_SAMPLING_STEPS = 20
_BATCH = 128


class Decoder(ABC):
    """`pool` gives the photos that it was trained on, by person. None means unknown."""

    sha256: str
    dimension: int
    pool: Mapping[str, Sequence[str]] | None
    scheduler: DDIMScheduler
    latent_shape: tuple[int, ...]
    temperature = 1.0

    @abstractmethod
    def encode(self, crops: Pixels) -> Tensor: ...

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """Pictures of [photos, 1 or 3, height, width], from -1 to 1."""

    @abstractmethod
    def predict_noise(self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor) -> Tensor: ...

    def guided_noise(self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor) -> Tensor:
        """The prediction to draw with."""
        return self.predict_noise(noisy, timesteps, embeddings)

    def errors(self, crops: Pixels, embeddings: Vectors, seed: int) -> NDArray[np.float64]:
        """The mean squared error in denoising each photo, given each embedding.

        The result is [photos, embeddings]. Every embedding meets the same noise, and each photo
        has timesteps of its own, so that together they cover many.
        """
        generator = torch.Generator().manual_seed(seed)
        clean = self.encode(crops).repeat_interleave(_TIMESTEPS, dim=0)
        timesteps = self._timesteps(len(crops))
        noise = torch.randn(clean.shape, generator=generator)
        signal = self.scheduler.alphas_cumprod[timesteps].view(-1, 1, 1, 1)
        noisy = signal.sqrt() * clean + (1 - signal).sqrt() * noise
        conditions = torch.tensor(embeddings)
        errors = []
        for pairs in torch.arange(len(noisy) * len(conditions)).split(_BATCH):
            rows, columns = pairs // len(conditions), pairs % len(conditions)
            predicted = self.predict_noise(noisy[rows], timesteps[rows], conditions[columns])
            errors.append((predicted - noise[rows]).double().square().mean(dim=(1, 2, 3)))
        return torch.cat(errors).view(len(crops), _TIMESTEPS, -1).mean(dim=1).numpy()

    def draw(self, embeddings: Vectors, each: int, shape: CropShape, seed: int) -> Pixels:
        """Faces of [embeddings, each, height, width, 3]. Every embedding starts from one noise."""
        generator = torch.Generator().manual_seed(seed)
        latents = torch.randn(each, *self.latent_shape, generator=generator)
        latents = self.temperature * latents.repeat(len(embeddings), 1, 1, 1)
        conditions = torch.tensor(embeddings).repeat_interleave(each, dim=0)
        self.scheduler.set_timesteps(_SAMPLING_STEPS)
        for timestep in self.scheduler.timesteps:
            noise = self.guided_noise(latents, timestep.expand(len(latents)), conditions)
            latents = self.scheduler.step(noise, int(timestep), latents, return_dict=False)[0]
        size = (shape.height, shape.width)
        pictures = functional.interpolate(self.decode(latents), size, mode="bicubic")
        levels = (127.5 * (pictures.expand(-1, 3, -1, -1) + 1)).round().clamp(0, 255).byte()
        return np.ascontiguousarray(levels.permute(0, 2, 3, 1).unflatten(0, (-1, each)))

    def _timesteps(self, photos: int) -> Tensor:
        offsets = (torch.arange(photos)[:, None] + 0.5) / photos
        low, high = _LOG_SIGNAL_TO_NOISE
        wanted = low + (high - low) * (torch.arange(_TIMESTEPS) + offsets).flatten() / _TIMESTEPS
        return (self.scheduler.alphas_cumprod.logit() - wanted[:, None]).abs().argmin(dim=1)


def resized(crops: Pixels, side: int) -> Tensor:
    """[photos, 3, side, side], from -1 to 1."""
    pictures = torch.tensor(crops).permute(0, 3, 1, 2) / 127.5 - 1
    return functional.interpolate(pictures, (side, side), mode="bilinear", antialias=True)
