"""The testbed's untrained parts. They are Stable Diffusion's own classes, made small."""

import json
from collections.abc import Iterable
from typing import Any

from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from tokenizers import Regex, Tokenizer, pre_tokenizers
from tokenizers.models import BPE
from tokenizers.trainers import BpeTrainer
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from unlearning.concept.testbed.drawing import SIDE

TOKENS, WIDTH = 28, 64
_START, _END, _WORD_END = "<|startoftext|>", "<|endoftext|>", "</w>"
# diffusers hides its classes' methods from a type checker.
Part = Any


def tokenizer(texts: Iterable[str]) -> CLIPTokenizer:
    """Each word of the texts becomes one token. Any other is spelt from pieces."""
    learner = Tokenizer(BPE(end_of_word_suffix=_WORD_END))
    learner.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{L}+|\S"), "removed", invert=True)
    trainer = BpeTrainer(end_of_word_suffix=_WORD_END, show_progress=False)
    learner.train_from_iterator(map(str.lower, texts), trainer)
    merges: list[Any] = [tuple(pair) for pair in json.loads(learner.to_str())["model"]["merges"]]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(letter + _WORD_END for letter in letters), *map("".join, merges)]
    vocabulary = {piece: n for n, piece in enumerate(dict.fromkeys([*pieces, _START, _END]))}
    return CLIPTokenizer(vocab=vocabulary, merges=merges, model_max_length=TOKENS)


def text_encoder(words: CLIPTokenizer) -> CLIPTextModel:
    config = CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=WIDTH,
        intermediate_size=4 * WIDTH,
        projection_dim=WIDTH,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=TOKENS,
        bos_token_id=words.bos_token_id,
        eos_token_id=words.eos_token_id,
        pad_token_id=words.pad_token_id,
    )
    return CLIPTextModel(config)


def autoencoder() -> Part:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 16, 48),
        layers_per_block=1,
        norm_num_groups=4,
        sample_size=SIDE,
        mid_block_add_attention=False,
    )


def stable_diffusion(autoencoder: Part, words: CLIPTokenizer) -> Part:
    encoder, denoiser = text_encoder(words), unet(autoencoder.config.latent_channels)
    return StableDiffusionPipeline(
        autoencoder, encoder, words, denoiser, scheduler(), None, None, None, False
    )


def unet(channels: int) -> Part:
    return UNet2DConditionModel(
        sample_size=SIDE // 4,
        in_channels=channels,
        out_channels=channels,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(32, 64),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=WIDTH,
        attention_head_dim=4,
        use_linear_projection=True,
    )


def scheduler() -> Part:
    """Stable Diffusion 2's, except that its last step is nearly pure noise."""
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.02,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )
