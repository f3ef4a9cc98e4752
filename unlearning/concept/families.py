"""What differs between families: how the denoiser is told the prompt, and how it is called."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.concept.layout import DESIGNS, READERS
from unlearning.concept.offloading import on_device
from unlearning.concept.schedules import Diffusion, Flow, NoiseSchedule
from unlearning.concept.text import Reader, Text
from unlearning.errors import InputError


class Family(ABC):
    # What is in the names of the layers where the picture meets the prompt.
    attention: ClassVar[str]
    keys_and_values: ClassVar[tuple[str, ...]]
    most_tokens: ClassVar[int] = 512
    # As diffusers draws by default.
    steps, guidance = 50, 7.5
    # Whether the denoiser has learned to imitate guidance, and is told how much.
    embeds_guidance = False
    # The half precisions in which its autoencoder does not overflow.
    decodes_in: Sequence[torch.dtype] = (torch.float16, torch.bfloat16)
    # `hidden` is one run of rows for each of these readers, a row for each of its tokens.
    streams: Sequence[int] = (0,)

    def __init__(self, pipeline: Any) -> None:
        self.pipeline, (self.name, self.part) = pipeline, DESIGNS[type(pipeline).__name__]
        self.config = getattr(pipeline, self.part).config
        self.readers = [
            Reader(pipeline, suffix, self.most_tokens)
            for suffix in READERS
            if getattr(pipeline, f"text_encoder{suffix}", None) is not None
        ]

    @property
    def denoiser(self) -> Any:
        return on_device(getattr(self.pipeline, self.part), "denoiser")

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        side = self.config.sample_size
        return self.config.in_channels, side, side

    @abstractmethod
    def schedule(self) -> NoiseSchedule: ...

    @abstractmethod
    def text(self, outputs: Sequence[Any], rows: int | None) -> Text:
        """From each encoder's output. With `rows`, each stream is cut to so many."""

    @abstractmethod
    def predict(self, latents: Tensor, times: Tensor, text: Text, guidance: float) -> Tensor: ...

    @abstractmethod
    def token_matrices(self) -> list[Tensor]:
        """The weights that are multiplied with the rows of `hidden`, before anything else is."""

    def pooled_matrices(self) -> list[Tensor]:
        """Likewise for `pooled`."""
        return []


class StableDiffusion(Family):
    attention, keys_and_values = "attn2.", ("attn2.to_k.", "attn2.to_v.")

    def schedule(self) -> NoiseSchedule:
        return Diffusion(self.pipeline.scheduler)

    def text(self, outputs: Sequence[Any], rows: int | None) -> Text:
        return Text(hidden := outputs[0].last_hidden_state, hidden[:, 0, :0])

    def predict(self, latents: Tensor, times: Tensor, text: Text, guidance: float) -> Tensor:
        return torch.as_tensor(self.denoiser(latents, times, text.hidden).sample)

    def token_matrices(self) -> list[Tensor]:
        named = self.denoiser.named_parameters()
        return [
            p for name, p in named if name.removesuffix("weight").endswith(self.keys_and_values)
        ]


class Xl(StableDiffusion):
    decodes_in = (torch.bfloat16,)

    def __init__(self, pipeline: Any) -> None:
        if pipeline.text_encoder is None:
            raise InputError("This is XL's refiner, which draws nothing by itself. Give the base.")
        super().__init__(pipeline)

    def text(self, outputs: Sequence[Any], rows: int | None) -> Text:
        return Text(_side_by_side(outputs), outputs[-1].text_embeds)

    def predict(self, latents: Tensor, times: Tensor, text: Text, guidance: float) -> Tensor:
        side = latents.shape[-1] * self.pipeline.vae_scale_factor
        frame = latents.new_tensor([side, side, 0, 0, side, side]).expand(len(latents), -1)
        added = {"text_embeds": text.pooled, "time_ids": frame}
        output = self.denoiser(latents, times, text.hidden, added_cond_kwargs=added)
        return torch.as_tensor(output.sample)

    def pooled_matrices(self) -> list[Tensor]:
        """Its other columns read the frame."""
        return [self.denoiser.add_embedding.linear_1.weight]


class Transformer(Family):
    """The prompt's tokens and the picture's patches attend to each other."""

    attention, keys_and_values = ".attn.", (".add_k_proj.", ".add_v_proj.")

    def token_matrices(self) -> list[Tensor]:
        return [self.denoiser.context_embedder.weight]

    def pooled_matrices(self) -> list[Tensor]:
        return [self.denoiser.time_text_embed.text_embedder.linear_1.weight]


class StableDiffusion3(Transformer):
    most_tokens = 256
    steps, guidance = 28, 7.0

    def __init__(self, pipeline: Any) -> None:
        super().__init__(pipeline)
        # It may be served without T5, its third encoder.
        self.streams = range(0, len(self.readers), 2)

    def schedule(self) -> NoiseSchedule:
        patches = (self.latent_shape[1] // self.config.patch_size) ** 2
        return Flow(self.pipeline.scheduler, patches, ends_early=False)

    def text(self, outputs: Sequence[Any], rows: int | None) -> Text:
        clip, width = _side_by_side(outputs[:2]), self.config.joint_attention_dim
        blank = clip.new_zeros(len(clip), 0 if rows else self.most_tokens, width)
        t5 = outputs[2].last_hidden_state[:, :rows] if outputs[2:] else blank
        hidden = torch.cat([functional.pad(clip, (0, width - clip.shape[-1])), t5], dim=1)
        return Text(hidden, torch.cat([output.text_embeds for output in outputs[:2]], dim=-1))

    def predict(self, latents: Tensor, times: Tensor, text: Text, guidance: float) -> Tensor:
        return torch.as_tensor(self.denoiser(latents, text.hidden, text.pooled, times).sample)


class Flux(Transformer):
    streams = (1,)

    def __init__(self, pipeline: Any) -> None:
        super().__init__(pipeline)
        # FLUX.1 dev embeds its guidance. Schnell has none, and draws in a few steps.
        self.embeds_guidance = self.config.guidance_embeds
        self.steps, self.guidance = (28, 3.5) if self.embeds_guidance else (4, 1)

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        """Its transformer takes any size, and reads squares of four latents as one patch."""
        side = self.pipeline.vae.config.sample_size // self.pipeline.vae_scale_factor
        return self.config.in_channels // 4, side, side

    def schedule(self) -> NoiseSchedule:
        return Flow(self.pipeline.scheduler, (self.latent_shape[1] // 2) ** 2, ends_early=True)

    def text(self, outputs: Sequence[Any], rows: int | None) -> Text:
        return Text(outputs[1].last_hidden_state[:, :rows], outputs[0].pooler_output)

    def predict(self, latents: Tensor, times: Tensor, text: Text, guidance: float) -> Tensor:
        patches = functional.pixel_unshuffle(latents, 2)
        steps = torch.arange(patches.shape[-1]).to(latents)
        output = self.denoiser(
            hidden_states=patches.flatten(2).mT,
            encoder_hidden_states=text.hidden,
            pooled_projections=text.pooled,
            timestep=times / 1000,
            guidance=latents.new_full([len(latents)], guidance) if self.embeds_guidance else None,
            img_ids=torch.cartesian_prod(steps[:1], steps, steps),
            txt_ids=latents.new_zeros(text.hidden.shape[1], 3),
        )
        return functional.pixel_shuffle(output.sample.mT.reshape_as(patches), 2)


def _side_by_side(outputs: Sequence[Any]) -> Tensor:
    return torch.cat([output.hidden_states[-2] for output in outputs], dim=-1)


FAMILIES: dict[str, type[Family]] = {
    "StableDiffusionPipeline": StableDiffusion,
    "StableDiffusionXLPipeline": Xl,
    "StableDiffusion3Pipeline": StableDiffusion3,
    "FluxPipeline": Flux,
}
