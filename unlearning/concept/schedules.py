"""How a model's latents are noised, and what it predicts from them.

At each time, latents are kept * clean + lost * noise.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from diffusers import DDIMScheduler, FlowMatchEulerDiscreteScheduler
from torch import Tensor

from unlearning.errors import InputError


class NoiseSchedule(ABC):
    scheduler: Any

    @abstractmethod
    def times(self, steps: int) -> Tensor:
        """Those that a picture is drawn through, the noisiest first."""

    @abstractmethod
    def at(self, fractions: Tensor) -> Tensor:
        """The times that lie so far, from 0 to under 1, on the way to pure noise."""

    @abstractmethod
    def shares(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """`kept` and `lost`, shaped to multiply latents."""

    @abstractmethod
    def _predicted(self, kept: Tensor, lost: Tensor) -> tuple[Tensor | int, Tensor | int]:
        """A perfect prediction is the first times the clean latents plus the second times noise."""

    def noised(self, clean: Tensor, noise: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The latents, and what a perfect model would predict from them."""
        kept, lost = self.shares(times)
        of_clean, of_noise = self._predicted(kept, lost)
        return kept * clean + lost * noise, of_clean * clean + of_noise * noise

    def clean_and_noise(
        self, output: Tensor, latents: Tensor, times: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The inverse of `noised`."""
        kept, lost = self.shares(times)
        of_clean, of_noise = self._predicted(kept, lost)
        determinant = kept * of_noise - lost * of_clean
        clean, noise = of_noise * latents - lost * output, kept * output - of_clean * latents
        return clean / determinant, noise / determinant


class Diffusion(NoiseSchedule):
    def __init__(self, served: Any) -> None:
        if "beta_start" not in served.config:
            raise _unfollowed(served, "Stable Diffusion's own kind, which has betas")
        self.scheduler = DDIMScheduler.from_config(served.config)
        if self.scheduler.config.prediction_type not in ("epsilon", "v_prediction"):
            raise InputError("The model must predict noise or v.")
        # The share of the signal's variance that is left at each time.
        self._signal = self.scheduler.alphas_cumprod.clamp(min=1e-6)

    def times(self, steps: int) -> Tensor:
        self.scheduler.set_timesteps(steps)
        return torch.as_tensor(self.scheduler.timesteps)

    def at(self, fractions: Tensor) -> Tensor:
        return (fractions * len(self._signal)).long().clamp(max=len(self._signal) - 1)

    def shares(self, times: Tensor) -> tuple[Tensor, Tensor]:
        signal = self._signal.to(times.device)[times][:, None, None, None]
        return signal.sqrt(), (1 - signal).sqrt()

    def _predicted(self, kept: Tensor, lost: Tensor) -> tuple[Tensor | int, Tensor | int]:
        return (0, 1) if self.scheduler.config.prediction_type == "epsilon" else (-lost, kept)


class Flow(NoiseSchedule):
    """A straight line from the picture to noise (Esser et al., 2024). It predicts the direction.

    The times are shifted towards noise, by more for a picture of more `patches`.
    """

    def __init__(self, served: Any, patches: int, *, ends_early: bool) -> None:
        config = served.config
        if not isinstance(served, FlowMatchEulerDiscreteScheduler) or config.invert_sigmas:
            raise _unfollowed(served, "FlowMatchEulerDiscreteScheduler, from noise to the picture")
        self.scheduler, self._ends_early = type(served).from_config(config), ends_early
        size = (patches - config.base_image_seq_len) / (
            config.max_image_seq_len - config.base_image_seq_len
        )
        self._shift = config.base_shift + size * (config.max_shift - config.base_shift)
        self._every = self.times(config.num_train_timesteps).flip(0)

    def times(self, steps: int) -> Tensor:
        sigmas = [1 - step / steps for step in range(steps)] if self._ends_early else None
        self.scheduler.set_timesteps(steps, sigmas=sigmas, mu=self._shift)
        return torch.as_tensor(self.scheduler.timesteps)

    def at(self, fractions: Tensor) -> Tensor:
        places = (fractions * len(self._every)).long().clamp(max=len(self._every) - 1)
        return self._every.to(fractions.device)[places]

    def shares(self, times: Tensor) -> tuple[Tensor, Tensor]:
        lost = times[:, None, None, None] / self.scheduler.config.num_train_timesteps
        return 1 - lost, lost

    def _predicted(self, kept: Tensor, lost: Tensor) -> tuple[Tensor | int, Tensor | int]:
        return -1, 1


def _unfollowed(scheduler: Any, taken: str) -> InputError:
    return InputError(
        f"Its {type(scheduler).__name__} has a noise schedule that Vestige cannot follow. "
        f"It takes {taken}."
    )
