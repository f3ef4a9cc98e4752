"""Merge LoRAs and learned tokens into a pipeline, so that they are erased too."""

import logging
import tempfile
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from unlearning.concept import sources
from unlearning.errors import InputError

_MOST_WARNINGS = 1000


def merge_lora(pipeline: Any, file: Path, scale: float) -> None:
    if any("dora_scale" in name for name in sources.tensor_names(file)):
        raise InputError(
            f"{file} is a DoRA whose magnitudes diffusers drops and other servers apply. Merge it "
            "with the program that serves it, and give the result."
        )
    if any("unexpected keys" in warning for warning in _load_lora(pipeline, file)):
        raise InputError(f"Part of {file} fits no layer of this model, and would be left out.")
    if not any(pipeline.get_list_adapters().values()):
        raise InputError(f"{file} is no LoRA for this model.")
    pipeline.fuse_lora(lora_scale=scale)
    pipeline.unload_lora_weights()


def _load_lora(pipeline: Any, file: Path) -> list[str]:
    """Gives diffusers' warnings. It reads the file itself, since the header may hold the alpha."""
    logger, heard = logging.getLogger("diffusers"), BufferingHandler(_MOST_WARNINGS)
    usual = logger.handlers, logger.level
    logger.handlers = [heard]
    logger.setLevel(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            # Under any other ending, diffusers would take it for a pickle.
            (link := Path(folder, "lora.safetensors")).symlink_to(file.resolve())
            pipeline.load_lora_weights(folder, weight_name=link.name)
    finally:
        logger.handlers = usual[0]
        logger.setLevel(usual[1])
    return [record.getMessage() for record in heard.buffer]


def add_token(pipeline: Any, file: Path) -> None:
    """Its name is the one in the file or, where there is none, the file's own."""
    if not hasattr(pipeline, "unet"):
        raise InputError("Learned tokens can be merged into Stable Diffusion 1.x, 2.x and XL only.")
    tensors = load_file(file)
    if set(tensors) == {"clip_l", "clip_g"}:
        for key, suffix in (("clip_l", ""), ("clip_g", "_2")):
            parts = {p: getattr(pipeline, p + suffix) for p in ("tokenizer", "text_encoder")}
            pipeline.load_textual_inversion(tensors[key], token=file.stem, **parts)
        return
    ((key, vectors),) = tensors.items()
    token = file.stem if key == "emb_params" else key
    pipeline.load_textual_inversion(vectors, token=token)


def learned_tokens(tokenizer: Any) -> list[str]:
    """A token of several vectors is stored as NAME, NAME_1 and so on."""
    added = set(tokenizer.get_added_vocab()) - set(tokenizer.all_special_tokens)
    return sorted(token for token in added if token.rpartition("_")[0] not in added)
