"""One face for every family: encode text, predict a step, and decode."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from unlearning.concept.adapters import Adapters
from unlearning.concept.contexts import SLOT, Context
from unlearning.concept.families import FAMILIES
from unlearning.concept.needs import Size
from unlearning.concept.offloading import on_device
from unlearning.concept.text import WORD_TOKENS, Edit, Text, Word
from unlearning.devices import best_device
from unlearning.face.arrays import Pixels

_LEARNING = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_Output = TypeVar("_Output")


@dataclass(frozen=True)
class Origin:
    hashes: dict[str, str] = field(default_factory=dict)
    learned_tokens: list[str] = field(default_factory=list)
    is_testbed: bool = False
    source: Path | None = None
    # Whether some of the learned tokens are not in the source.
    has_new_tokens: bool = False
    # A toy, such as the testbed, which draws and learns in far fewer steps than a real model.
    is_small: bool = False


class ConceptModel:
    """Opening one moves and converts nothing. Each part goes to the device when it is used."""

    def __init__(self, pipeline: Any, origin: Origin | None = None) -> None:
        self.pipeline, self.origin, self.device = pipeline, origin or Origin(), best_device()
        self.family = FAMILIES[type(pipeline).__name__](pipeline)
        self.readers, self.schedule = self.family.readers, self.family.schedule()
        self.latent_shape = self.family.latent_shape
        self.adapters: Adapters | None = None
        # Whether weights in float32 lie beside the denoiser's own.
        self.is_in_training = False
        denoiser = self._stored_denoiser = getattr(pipeline, self.family.part)
        parts = (denoiser, pipeline.vae, *(reader.encoder for reader in self.readers))
        weights = parameters_of([part.eval().requires_grad_(False) for part in parts])
        self.precision: torch.dtype = denoiser.dtype
        self.size = Size(
            self.family.name,
            self.side,
            denoiser.num_parameters(),
            sum(each.numel() for each in weights),
            sum(each.nbytes for each in weights),
        )
        self.make_room(is_whole=False)

    @property
    def denoiser(self) -> Any:
        return self.family.denoiser

    @property
    def vae(self) -> Any:
        return on_device(self.pipeline.vae, "vae")

    @property
    def encoders(self) -> list[Any]:
        return [on_device(reader.encoder, reader.part) for reader in self.readers]

    @property
    def side(self) -> int:
        return int(self.latent_shape[1] * self.pipeline.vae_scale_factor)

    @property
    def batch_size(self) -> int:
        """How many pictures are drawn at once."""
        return max(1, min(64, (16 if self.device.mixed else 1) * 512**2 // self.side**2))

    def check_fits(self) -> None:
        self.size.check_fits(self.device.memory, has_bfloat16=bool(self.device.mixed))

    def make_room(self, *, is_whole: bool) -> None:
        """Gradient checkpointing and decoding by slices halve the speed, so only if need be."""
        needed = self.size.memory(has_bfloat16=True, is_whole=is_whole, recomputes=False)
        if self.origin.is_small or (self.device.mixed and needed <= self.device.memory):
            self._stored_denoiser.disable_gradient_checkpointing()
            self.pipeline.vae.disable_slicing()
        else:
            self._stored_denoiser.enable_gradient_checkpointing(_recomputed)
            self.pipeline.vae.enable_slicing()

    def fingerprint(self) -> str:
        """A hash of the denoiser's signs, which no file format or precision changes."""
        weights = self._stored_denoiser.parameters()
        signs = (np.packbits(each.signbit().cpu().numpy()) for each in weights)
        parts = sorted(hashlib.sha256(each.tobytes()).digest() for each in signs)
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def tokens(self, prompts: Sequence[str]) -> list[Tensor]:
        """For each encoder, [prompts, tokens]."""
        return [reader.tokens(prompts) for reader in self.readers]

    def word(self, text: str) -> Word:
        """Of a long text, only the last tokens, so that it fits into any built-in context."""
        return [r.vectors(r.word_ids(text)[-WORD_TOKENS:]).detach() for r in self.readers]

    def encode(
        self, prompts: Sequence[str], edit: Edit | None = None, *, padding: int | None = None
    ) -> Text:
        """With `padding`, only the rows up to that far past the longest prompt are given."""
        if padding is None:
            return self.encode_tokens(self.tokens(prompts), edit)
        longest = max(len(reader.word_ids(p)) for reader in self.readers for p in prompts)
        rows = min(2 + longest + padding, *(reader.length for reader in self.readers))
        return self.encode_tokens(self.tokens(prompts), edit, rows)

    def encode_tokens(
        self, tokens: Sequence[Tensor], edit: Edit | None = None, rows: int | None = None
    ) -> Text:
        edit = edit or (lambda _, embeddings: embeddings)
        with self._mixed():
            outputs = [
                reader.read(ids[:, :rows] if reader.is_causal else ids, partial(edit, number))
                for number, (reader, ids) in enumerate(zip(self.readers, tokens, strict=True))
            ]
        return self.family.text(outputs, rows).to(torch.float32)

    def encode_learned(self, contexts: Sequence[Context], words: Sequence[Word]) -> Text:
        """Each context, with its word in its slot. Gradients reach the words."""
        tokens, gaps = [], []
        for number, reader in enumerate(self.readers):
            gap, rows = torch.zeros(len(words), reader.length, dtype=torch.bool), []
            for row, (context, word) in enumerate(zip(contexts, words, strict=True)):
                before, _, after = context.text.partition(SLOT)
                ids, start = reader.with_gap(before, len(word[number]), after)
                gap[row, start : start + len(word[number])] = True
                rows.append(ids)
            tokens.append(torch.tensor(rows, device=self.device.name))
            gaps.append(gap[..., None].to(self.device.name))

        def filled(number: int, embeddings: Tensor) -> Tensor:
            return embeddings.masked_scatter(gaps[number], torch.cat([w[number] for w in words]))

        return self.encode_tokens(tokens, filled)

    def blank(self) -> Text:
        return self.as_blank(self.encode([""]))

    def as_blank(self, text: Text) -> Text:
        """What guidance pushes away from, given the empty prompt's encoding."""
        is_zero = self.pipeline.config.get("force_zeros_for_empty_prompt")
        return Text(0 * text.hidden, 0 * text.pooled) if is_zero else text

    def predict(
        self, latents: Tensor, times: Tensor, text: Text, guidance: float | None = None
    ) -> Tensor:
        """Noise, v or the flow, as the model was trained. Each is linear in the others.

        `guidance` is for a family that embeds it. By default it is what the model is served with.
        """
        # Small gradients vanish in float16, so only drawing runs in the weights' own precision.
        is_learning = self.is_in_training or self.adapters or torch.is_grad_enabled()
        is_as_served = bool(self.device.mixed) and self.precision.itemsize == 2 and not is_learning
        if is_as_served:
            latents, text = latents.to(self.precision), text.to(self.precision)
        guidance = guidance or self.family.guidance
        with self._mixed(not is_as_served):
            output = _attending(self.family.predict, latents, times, text, guidance)
        return output.float()

    @torch.no_grad()
    def pictures(self, latents: Tensor) -> Pixels:
        config, precision = self.vae.config, self.vae.dtype
        unscaled = latents / config.scaling_factor + (config.shift_factor or 0)
        is_as_served = precision in self.family.decodes_in
        with self._mixed(not is_as_served):
            images = self.vae.decode(unscaled.to(precision if is_as_served else torch.float32))
        images = images.sample.float()
        pixels = (127.5 * (images.nan_to_num().clamp(-1, 1) + 1)).round().permute(0, 2, 3, 1)
        return pixels.to("cpu", torch.uint8).numpy()  # type: ignore[no-any-return]

    @torch.no_grad()
    def latents(self, pictures: Sequence[Pixels] | Pixels) -> Tensor:
        """A picture of another shape gives its middle."""
        fitted = np.array([ImageOps.fit(Image.fromarray(p), (self.side,) * 2) for p in pictures])
        images = torch.tensor(fitted, device=self.device.name).permute(0, 3, 1, 2) / 127.5 - 1
        with self._mixed():
            means = [self.vae.encode(x).latent_dist.mean for x in images.split(self.batch_size)]
        config = self.vae.config
        return torch.as_tensor(
            (torch.cat(means).float() - (config.shift_factor or 0)) * config.scaling_factor
        )

    def _mixed(self, is_wanted: bool = True) -> torch.autocast:
        name, mixed = self.device.name, self.device.mixed
        return torch.autocast(name, mixed, enabled=is_wanted and mixed is not None)


def _attending(function: Callable[..., _Output], *inputs: object) -> _Output:
    """The backward pass of cuDNN's attention reads out of bounds in FLUX, so it only draws."""
    with sdpa_kernel(_LEARNING) if torch.is_grad_enabled() else nullcontext():
        return function(*inputs)


def _recomputed(block: nn.Module, *inputs: object) -> Any:
    return checkpoint(_attending, block, *inputs, use_reentrant=False)


def parameters_of(modules: Sequence[nn.Module]) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters()]
