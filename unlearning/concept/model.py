"""One face for the three families: encode text, predict a step, and decode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from diffusers import DDIMScheduler
from torch import Tensor, nn

from unlearning.concept.adapters import Adapters
from unlearning.devices import best_device
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels

Edit = Callable[[int, Tensor], Tensor]
"""From an encoder's number and its tokens' embeddings, [prompts, tokens, width], to new ones."""


@dataclass(frozen=True)
class Origin:
    hashes: dict[str, str] = field(default_factory=dict)
    learned_tokens: list[str] = field(default_factory=list)
    is_testbed: bool = False
    source: Path | None = None
    # Whether some of the learned tokens are not in the source.
    has_new_tokens: bool = False


@dataclass(frozen=True)
class Text:
    """`hidden` is [prompts, tokens, width]. Only XL has a `pooled` of any width."""

    hidden: Tensor
    pooled: Tensor

    def __len__(self) -> int:
        return len(self.hidden)

    def __getitem__(self, rows: slice | Tensor | list[int]) -> "Text":
        return Text(self.hidden[rows], self.pooled[rows])

    def __add__(self, other: "Text") -> "Text":
        return Text(torch.cat([self.hidden, other.hidden]), torch.cat([self.pooled, other.pooled]))

    def repeated(self, count: int) -> "Text":
        return self[[0] * count]


class ConceptModel:
    def __init__(self, pipeline: Any, origin: Origin | None = None) -> None:
        self.pipeline, self.origin, self.device = pipeline, origin or Origin(), best_device()
        self.is_xl = getattr(pipeline, "text_encoder_2", None) is not None
        suffixes = ("", "_2")[: 1 + self.is_xl]
        self.unet, self.vae = pipeline.unet, pipeline.vae
        self.tokenizers = [getattr(pipeline, f"tokenizer{suffix}") for suffix in suffixes]
        self.encoders = [getattr(pipeline, f"text_encoder{suffix}") for suffix in suffixes]
        if None in self.encoders:
            raise InputError("This is XL's refiner, which draws nothing by itself. Give the base.")
        self.adapters: Adapters | None = None
        if "beta_start" not in pipeline.scheduler.config:
            raise InputError(
                f"Its {type(pipeline.scheduler).__name__} has a noise schedule that Vestige cannot "
                "follow. It takes Stable Diffusion's own kind, which has betas."
            )
        self.schedule = DDIMScheduler.from_config(pipeline.scheduler.config)
        if self.schedule.config.prediction_type not in ("epsilon", "v_prediction"):
            raise InputError("The model must predict noise or v.")
        # The share of the signal's variance that is left at each time.
        self._signal = self.schedule.alphas_cumprod.clamp(min=1e-6).to(self.device.name)
        for part in (self.unet, self.vae, *self.encoders):
            part.float().eval().requires_grad_(False).to(self.device.name)

    @property
    def latent_shape(self) -> tuple[int, int, int]:
        side = self.unet.config.sample_size
        return self.unet.config.in_channels, side, side

    @property
    def side(self) -> int:
        return int(self.unet.config.sample_size * self.pipeline.vae_scale_factor)

    @property
    def batch_size(self) -> int:
        """How many pictures are drawn at once."""
        return max(1, min(64, (4 if self.device.name == "cuda" else 1) * 512**2 // self.side**2))

    def cross_attentions(self) -> dict[str, Any]:
        return {name: part for name, part in self.unet.named_modules() if name.endswith("attn2")}

    def tokens(self, prompts: Sequence[str]) -> list[Tensor]:
        """For each encoder, [prompts, tokens]."""
        return [
            tokenizer(
                self.pipeline.maybe_convert_prompt(list(prompts), tokenizer),
                padding="max_length",
                truncation=True,
                return_tensors="pt",
            ).input_ids.to(self.device.name)
            for tokenizer in self.tokenizers
        ]

    def word_ids(self, text: str, encoder: int = 0) -> list[int]:
        tokenizer = self.tokenizers[encoder]
        whole = self.pipeline.maybe_convert_prompt(text, tokenizer)
        return list(tokenizer(whole, add_special_tokens=False, verbose=False).input_ids)

    def span(self, prompt: str, words: str) -> slice:
        """Where those words' tokens lie in the prompt's. Empty if they are cut off."""
        start = 1 + len(self.word_ids(prompt.partition(words)[0]))
        end = self.tokenizers[0].model_max_length - 1
        return slice(min(start, end), min(start + len(self.word_ids(words)), end))

    def encode(
        self, prompts: Sequence[str], edit: Edit | None = None, *, padding: int | None = None
    ) -> Text:
        """With `padding`, it ends that far past the longest. No row depends on a later token."""
        end = None if padding is None else 2 + max(map(len, map(self.word_ids, prompts))) + padding
        return self.encode_tokens([ids[:, :end] for ids in self.tokens(prompts)], edit)

    def encode_tokens(self, tokens: Sequence[Tensor], edit: Edit | None = None) -> Text:
        outputs = []
        for number, (encoder, ids) in enumerate(zip(self.encoders, tokens, strict=True)):
            hook = encoder.get_input_embeddings().register_forward_hook(
                lambda _, __, embeddings, number=number: edit and edit(number, embeddings)
            )
            with hook:
                outputs.append(encoder(ids, output_hidden_states=self.is_xl))
        if self.is_xl:
            hidden = torch.cat([output.hidden_states[-2] for output in outputs], dim=-1)
            return Text(hidden, outputs[-1].text_embeds)
        return Text(hidden := outputs[0].last_hidden_state, hidden[:, 0, :0])

    def blank(self) -> Text:
        """What guidance pushes away from."""
        text = self.encode([""])
        is_zero = self.is_xl and self.pipeline.config.force_zeros_for_empty_prompt
        return Text(0 * text.hidden, 0 * text.pooled) if is_zero else text

    def predict(self, latents: Tensor, times: Tensor, text: Text) -> Tensor:
        """Noise or v, as the model was trained. The two are linear in each other."""
        added = None
        if self.is_xl:
            frame = latents.new_tensor([self.side, self.side, 0, 0, self.side, self.side])
            added = {"text_embeds": text.pooled, "time_ids": frame.expand(len(latents), -1)}
        name, mixed = self.device.name, self.device.mixed
        with torch.autocast(name, mixed, enabled=mixed is not None):
            output: Tensor = self.unet(latents, times, text.hidden, added_cond_kwargs=added).sample
        return output.float()

    def signal(self, times: Tensor) -> Tensor:
        """Shaped to multiply latents."""
        return torch.as_tensor(self._signal[times])[:, None, None, None]

    def clean_and_noise(
        self, output: Tensor, latents: Tensor, times: Tensor
    ) -> tuple[Tensor, Tensor]:
        kept, lost = self.signal(times).sqrt(), (1 - self.signal(times)).sqrt()
        if self.schedule.config.prediction_type == "epsilon":
            return (latents - lost * output) / kept, output
        return kept * latents - lost * output, kept * output + lost * latents

    def noised(self, clean: Tensor, noise: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """The latents, and what a perfect model would predict from them."""
        kept, lost = self.signal(times).sqrt(), (1 - self.signal(times)).sqrt()
        is_noise = self.schedule.config.prediction_type == "epsilon"
        return kept * clean + lost * noise, noise if is_noise else kept * noise - lost * clean

    @torch.no_grad()
    def pictures(self, latents: Tensor) -> Pixels:
        images = self.vae.decode(latents / self.vae.config.scaling_factor).sample.nan_to_num()
        pixels = (127.5 * (images.clamp(-1, 1) + 1)).round().permute(0, 2, 3, 1)
        return pixels.to("cpu", torch.uint8).numpy()  # type: ignore[no-any-return]

    @torch.no_grad()
    def latents(self, pictures: Pixels) -> Tensor:
        images = torch.tensor(pictures, device=self.device.name).permute(0, 3, 1, 2) / 127.5 - 1
        means = [self.vae.encode(some).latent_dist.mean for some in images.split(self.batch_size)]
        return torch.as_tensor(torch.cat(means) * self.vae.config.scaling_factor)


def parameters_of(modules: Sequence[nn.Module]) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters()]
