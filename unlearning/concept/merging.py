"""Merge LoRAs and learned tokens into a pipeline, so that they are erased too."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from peft.tuners.lora import LoraLayer
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from unlearning.concept import kohya
from unlearning.concept.stored_tensors import Tensors
from unlearning.errors import InputError

_UP, _DOWN = (re.compile(rf"[._]({names})(\.default\w*)?\.weight$") for names in ("B|up", "A|down"))
_ALPHA_OR_MAGNITUDE = re.compile(r"\.alpha$|\.lora_magnitude_vector")


def merge_lora(pipeline: Any, file: Path, scale: float) -> None:
    """Each of its tensors is merged, or the file is refused."""
    tensors = load_file(file)
    _check_kinds(tensors, file)
    if rest := kohya.merge_named_layers(pipeline, tensors, scale):
        _merge_by_diffusers(pipeline, rest, file, scale)


def _check_kinds(tensors: Tensors, file: Path) -> None:
    ups, downs = (list(filter(kind.search, tensors)) for kind in (_UP, _DOWN))
    if not ups:
        raise InputError(f"{file} is no LoRA for this model.")
    if any("dora_scale" in name for name in tensors):
        raise InputError(
            f"{file} is a DoRA whose magnitudes diffusers drops and other servers apply. Merge it "
            "with the program that serves it, and give the result."
        )
    for name in sorted(tensors.keys() - {*ups, *downs}):
        if tensors[name].any() and not _ALPHA_OR_MAGNITUDE.search(name):
            raise _left_out(file, f"Its tensor {name}")
    if len(ups) != len(downs):
        raise _left_out(file, "A tensor without its other half")


def _merge_by_diffusers(pipeline: Any, tensors: Tensors, file: Path, scale: float) -> None:
    """It drops what it does not know, often in silence, so the rows that arrive are counted."""
    with tempfile.TemporaryDirectory() as folder, safe_open(file, "pt") as opened:
        # The header may hold the alpha.
        save_file(tensors, rest := Path(folder, "lora.safetensors"), opened.metadata())
        pipeline.load_lora_weights(folder, weight_name=rest.name)
    parts = [name for name, adapters in pipeline.get_list_adapters().items() if adapters]
    layers = (layer for name in parts for layer in getattr(pipeline, name).modules())
    arrived = [p for x in layers if isinstance(x, LoraLayer) for p in x.lora_B.parameters()]
    given = (tensors[name] for name in filter(_UP.search, tensors))
    if not arrived or _rows(arrived) < _rows(up.to(arrived[0].dtype) for up in given):
        raise _left_out(file, "Part of it")
    pipeline.fuse_lora(parts, lora_scale=scale)
    pipeline.unload_lora_weights()


def _rows(matrices: Iterable[Tensor]) -> int:
    """Those that are not all zero. Renaming, splitting and scaling keep their number."""
    return sum(int(matrix.reshape(len(matrix), -1).any(dim=1).sum()) for matrix in matrices)


def _left_out(file: Path, what: str) -> InputError:
    return InputError(
        f"{file} is refused. {what} fits no layer of this model, and would be left out. Merge "
        "the file with the program that serves it, and give the result."
    )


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
