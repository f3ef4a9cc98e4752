"""One face for every family: encode text, predict a step, and decode."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from unlearning.concept.adapters import Adapters
from unlearning.concept.contexts import SLOT, Context
from unlearning.concept.families import FAMILIES
from unlearning.concept.text import WORD_TOKENS, Edit, Text, Word
from unlearning.devices import best_device
from unlearning.face.arrays import Pixels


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
    def __init__(self, pipeline: Any, origin: Origin | None = None) -> None:
        self.pipeline, self.origin, self.device = pipeline, origin or Origin(), best_device()
        self.family = FAMILIES[type(pipeline).__name__](pipeline)
        self.denoiser, self.vae = self.family.denoiser, pipeline.vae
        self.readers, self.noising = self.family.readers, self.family.noising()
        self.encoders = [reader.encoder for reader in self.readers]
        self.latent_shape = self.family.latent_shape
        self.adapters: Adapters | None = None
        for part in (self.denoiser, self.vae, *self.encoders):
            part.float().eval().requires_grad_(False).to(self.device.name)

    @property
    def side(self) -> int:
        return int(self.latent_shape[1] * self.pipeline.vae_scale_factor)

    @property
    def batch_size(self) -> int:
        """How many pictures are drawn at once."""
        return max(1, min(64, (4 if self.device.name == "cuda" else 1) * 512**2 // self.side**2))

    def fingerprint(self) -> str:
        """A hash of the denoiser's signs, which no file format or precision changes."""
        signs = (np.packbits(each.signbit().cpu().numpy()) for each in self.denoiser.parameters())
        parts = sorted(hashlib.sha256(each.tobytes()).digest() for each in signs)
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def tokens(self, prompts: Sequence[str]) -> list[Tensor]:
        """For each encoder, [prompts, tokens]."""
        return [reader.tokens(prompts) for reader in self.readers]

    def word(self, text: str) -> Word:
        """Of a long text, only the last tokens, so that it fits into any built-in context."""
        return [r.table[r.word_ids(text)[-WORD_TOKENS:]].detach() for r in self.readers]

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
        outputs = [
            reader.read(ids[:, :rows] if reader.is_causal else ids, partial(edit, number))
            for number, (reader, ids) in enumerate(zip(self.readers, tokens, strict=True))
        ]
        return self.family.text(outputs, rows)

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
        """What guidance pushes away from."""
        text = self.encode([""])
        is_zero = self.pipeline.config.get("force_zeros_for_empty_prompt")
        return Text(0 * text.hidden, 0 * text.pooled) if is_zero else text

    def predict(
        self, latents: Tensor, times: Tensor, text: Text, guidance: float | None = None
    ) -> Tensor:
        """Noise, v or the flow, as the model was trained. Each is linear in the others.

        `guidance` is for a family that embeds it. By default it is what the model is served with.
        """
        name, mixed = self.device.name, self.device.mixed
        with torch.autocast(name, mixed, enabled=mixed is not None):
            output = self.family.predict(latents, times, text, guidance or self.family.guidance)
        return output.float()

    @torch.no_grad()
    def pictures(self, latents: Tensor) -> Pixels:
        config = self.vae.config
        images = self.vae.decode(
            latents / config.scaling_factor + (config.shift_factor or 0)
        ).sample
        pixels = (127.5 * (images.nan_to_num().clamp(-1, 1) + 1)).round().permute(0, 2, 3, 1)
        return pixels.to("cpu", torch.uint8).numpy()  # type: ignore[no-any-return]

    @torch.no_grad()
    def latents(self, pictures: Sequence[Pixels] | Pixels) -> Tensor:
        """A picture of another shape gives its middle."""
        fitted = np.array([ImageOps.fit(Image.fromarray(p), (self.side,) * 2) for p in pictures])
        images = torch.tensor(fitted, device=self.device.name).permute(0, 3, 1, 2) / 127.5 - 1
        means = [self.vae.encode(some).latent_dist.mean for some in images.split(self.batch_size)]
        config = self.vae.config
        return torch.as_tensor(
            (torch.cat(means) - (config.shift_factor or 0)) * config.scaling_factor
        )


def parameters_of(modules: Sequence[nn.Module]) -> list[nn.Parameter]:
    return [parameter for module in modules for parameter in module.parameters()]
