"""Small pipelines that only the benchmark needs. Each is trained once, into the work folder."""

import shutil
from pathlib import Path
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, FluxPipeline, FluxTransformer2DModel
from transformers import CLIPTokenizer, T5Config, T5EncoderModel, T5Tokenizer

from unlearning.concept.contexts import Kind
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast, parts, shipped, training
from unlearning.concept.testbed.judge_network import HEADS

# Figures are reported for these. Settings are tuned on the other eight.
REPORTED = cast.of_kind(Kind.PERSON)[:16]


def never_saw(work: Path) -> Path:
    """The testbed, trained from the start without a picture or the name of any of `REPORTED`."""
    if not (folder := work / "never" / "pipeline").exists():
        testbed = load_pipeline(shipped.PIPELINE).pipeline
        torch.manual_seed(0)
        _train(parts.stable_diffusion(testbed.vae, testbed.tokenizer), folder, REPORTED)
    return folder


def flux(work: Path) -> Path:
    """The testbed's drawings and autoencoder, in the layout of FLUX."""
    if not (folder := work / "flux" / "pipeline").exists():
        testbed = load_pipeline(shipped.PIPELINE).pipeline
        testbed.vae.register_to_config(shift_factor=0)
        torch.manual_seed(0)
        _train(untrained_flux(testbed.vae, testbed.tokenizer), folder, [])
    return folder


def untrained_flux(autoencoder: parts.Part, words: CLIPTokenizer) -> parts.Part:
    transformer = FluxTransformer2DModel(
        in_channels=4 * autoencoder.config.latent_channels,
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=24,
        num_attention_heads=4,
        joint_attention_dim=parts.WIDTH,
        pooled_projection_dim=parts.WIDTH,
        axes_dims_rope=(4, 10, 10),
    )
    scheduler, clip = FlowMatchEulerDiscreteScheduler(shift=1.5), parts.text_encoder(words)
    return FluxPipeline(scheduler, autoencoder, clip, words, *t5(words, parts.WIDTH), transformer)


def t5(words: CLIPTokenizer, width: int) -> tuple[T5EncoderModel, T5Tokenizer]:
    """With the pieces of that tokenizer. T5 tells capitals apart, and marks a word's start."""
    pieces = [piece.removesuffix("</w>") for piece in sorted(words.get_vocab())]
    letters = [piece for piece in pieces if len(piece) == 1]
    whole = [f"▁{form}" for p in pieces if p.isalpha() for form in (p, p.capitalize())]
    vocabulary = dict.fromkeys(["<pad>", "</s>", "<unk>", "▁", *letters, *whole], -1.0)
    tokenizer = T5Tokenizer(
        vocab=list(vocabulary.items()), extra_ids=0, model_max_length=words.model_max_length
    )
    sizes: dict[str, Any] = {
        "d_model": width,
        "d_kv": width // 4,
        "d_ff": 2 * width,
        "num_heads": 4,
    }
    config = T5Config(vocab_size=len(tokenizer), num_layers=2, dropout_rate=0, **sizes)
    return T5EncoderModel(config), tokenizer


def _train(pipeline: parts.Part, folder: Path, without: list[cast.Member]) -> None:
    (work := folder.parent).mkdir(parents=True, exist_ok=True)
    examples = training.drawings({member.face for member in without})
    training.train_generator(
        ConceptModel(pipeline), examples, HEADS, training.GENERATOR_STEPS, work
    )
    pipeline.save_pretrained(partial := folder.with_suffix(".partial"))
    shutil.copy(shipped.PIPELINE / shipped.MARK, partial)
    partial.rename(folder)
