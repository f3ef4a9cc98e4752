"""A prompt on its way to the denoiser: its tokens, their embeddings and their encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from diffusers.loaders.textual_inversion import TextualInversionLoaderMixin
from torch import Tensor
from transformers import T5EncoderModel

from unlearning.concept.offloading import on_device

Edit = Callable[[int, Tensor], Tensor]
"""From an encoder's number and its tokens' embeddings, [prompts, tokens, width], to new ones."""

Word = list[Tensor]
"""For each encoder, embeddings that need be no token's: [tokens, width]."""
WORD_TOKENS, _SHORTEST_WORD = 8, 3


@dataclass(frozen=True)
class Text:
    """`hidden` is [prompts, tokens, width]. `pooled` has no width in a family that ignores it."""

    hidden: Tensor
    pooled: Tensor

    def __len__(self) -> int:
        return len(self.hidden)

    def __getitem__(self, rows: slice | Tensor | list[int]) -> "Text":
        return Text(self.hidden[rows], self.pooled[rows])

    def __add__(self, other: "Text") -> "Text":
        return Text.joined([self, other])

    def to(self, where: torch.dtype | str) -> "Text":
        return Text(self.hidden.to(where), self.pooled.to(where))

    @classmethod
    def joined(cls, texts: Sequence["Text"]) -> "Text":
        return cls(torch.cat([t.hidden for t in texts]), torch.cat([t.pooled for t in texts]))

    def repeated(self, count: int) -> "Text":
        return self[[0] * count]


class Reader:
    """A text encoder and its tokenizer. `suffix` ends the names of their folders."""

    def __init__(self, pipeline: Any, suffix: str, most_tokens: int) -> None:
        self.suffix, self.tokenizer = suffix, getattr(pipeline, f"tokenizer{suffix}")
        self.part = f"text_encoder{suffix}"
        self.encoder = getattr(pipeline, self.part)
        self.length = min(self.tokenizer.model_max_length, most_tokens)
        # CLIP begins with a start token, and reads forwards only. T5 does neither.
        self.is_causal = not isinstance(self.encoder, T5EncoderModel)
        # Learning a word asks for the same few contexts at every step.
        self.with_gap = lru_cache(4096)(self._with_gap)

    @property
    def table(self) -> Tensor:
        return torch.as_tensor(on_device(self.encoder, self.part).get_input_embeddings().weight)

    def vectors(self, ids: Tensor | list[int]) -> Tensor:
        """In float32, in which they can be learned and blended."""
        return self.table[ids].float()

    def tokens(self, prompts: Sequence[str]) -> Tensor:
        whole = self._spelt_out(prompts)
        padded = self.tokenizer(
            whole, padding="max_length", max_length=self.length, truncation=True
        )
        return torch.tensor(padded.input_ids, device=self.table.device)

    def word_ids(self, text: str) -> list[int]:
        (whole,) = self._spelt_out([text.strip()])
        return list(self.tokenizer(whole, add_special_tokens=False, verbose=False).input_ids)

    def whole_words(self) -> list[str]:
        """Those of CLIP's vocabulary, the most common first."""
        vocabulary = self.tokenizer.get_vocab()
        pieces = sorted(vocabulary, key=vocabulary.get)
        whole = [piece.removesuffix("</w>") for piece in pieces if piece.endswith("</w>")]
        return [word for word in whole if word.isalpha() and len(word) >= _SHORTEST_WORD]

    def span(self, prompt: str, words: str) -> slice:
        """Where those words' tokens lie in the prompt's. Empty if they are cut off."""
        start, end = (
            self.is_causal + len(self.word_ids(prompt.partition(words)[0])),
            self.length - 1,
        )
        return slice(min(start, end), min(start + len(self.word_ids(words)), end))

    def _with_gap(self, before: str, gap: int, after: str) -> tuple[list[int], int]:
        """A prompt's tokens with that many stand-ins between its halves, and where those begin."""
        special = self.tokenizer
        head = [special.bos_token_id] * self.is_causal + self.word_ids(before)
        ids = [*[*head, *[0] * gap, *self.word_ids(after)][: self.length - 1], special.eos_token_id]
        return ids + [special.pad_token_id] * (self.length - len(ids)), len(head)

    def read(self, ids: Tensor, edit: Callable[[Tensor], Tensor]) -> Any:
        encoder = on_device(self.encoder, self.part)
        # Never float16, in which a word's small gradients would vanish.
        precision = torch.promote_types(self.table.dtype, torch.bfloat16)
        if not self.is_causal:
            return encoder(inputs_embeds=edit(self.vectors(ids)).to(precision))
        # CLIP takes no embeddings, since it finds the prompt's end by its token.
        embedding = encoder.get_input_embeddings()
        with embedding.register_forward_hook(lambda _, __, x: edit(x.float()).to(precision)):
            return encoder(ids, output_hidden_states=True)

    def _spelt_out(self, prompts: Sequence[str]) -> list[str]:
        """A learned token of several vectors becomes several tokens. Looking for one is slow."""
        if not any(token.endswith("_1") for token in self.tokenizer.added_tokens_encoder):
            return list(prompts)
        return list(TextualInversionLoaderMixin().maybe_convert_prompt([*prompts], self.tokenizer))
