"""Find each of a model's tensors in the files that it came from, and write it back there."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from diffusers.loaders import single_file_utils as converters
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from unlearning.errors import InputError

Tensors = dict[str, Tensor]
# transformers 4 writes this before the name of each of CLIP's tensors, and transformers 5 does not.
CLIP_PREFIX = "text_model."
_PARTS_OF_A_CHECKPOINT = ("model.", "first_stage_model.", "cond_stage_model.", "conditioner.")
# The rest of a header can hold the training's captions, a sample picture or the old file's hash.
_HEADER = (
    *("format", "modelspec.sai_model_spec", "modelspec.architecture", "modelspec.implementation"),
    *("modelspec.resolution", "modelspec.prediction_type", "modelspec.license"),
)
_MOST_ROWS = 2**20
_HALVES = {"F16": torch.float16, "BF16": torch.bfloat16}


def by_plain_name(tensors: Mapping[str, Tensor]) -> Tensors:
    return {name.removeprefix(CLIP_PREFIX): tensor for name, tensor in tensors.items()}


def header_of(file: Path) -> dict[str, str]:
    with safe_open(file, "pt") as opened:
        return {key: text for key, text in (opened.metadata() or {}).items() if key in _HEADER}


def precision_of(files: Iterable[Path]) -> torch.dtype:
    """The narrowest that torch computes in and that holds each of their weights exactly."""
    kinds = set()
    for file in files:
        with safe_open(file, "pt") as opened:
            weights = filter(lambda name: name.endswith(("weight", "bias")), opened.keys())
            kinds |= {opened.get_slice(name).get_dtype() for name in weights}
    wider = {kind for kind in kinds if not kind.startswith("F8")} or {"BF16"}
    return _HALVES.get(wider.pop(), torch.float32) if len(wider) == 1 else torch.float32


def check_holds_all(part: Any, stored: Iterable[str], where: object) -> None:
    """transformers would fill a gap with random numbers, and say so only in its log."""
    plain = {name.removeprefix(CLIP_PREFIX) for name in stored}
    if lacking := by_plain_name(dict(part.named_parameters())).keys() - plain:
        raise InputError(f"{where} lacks {len(lacking)} of its tensors, such as {min(lacking)}.")


def rewrite(part: Any, file: Path, out: Path) -> bool:
    """Under the file's names and in its precision. If that changes nothing, nothing is written."""
    stored, ours = load_file(file), by_plain_name(part.state_dict())
    new = {
        name: ours.get(name.removeprefix(CLIP_PREFIX), tensor).to("cpu", tensor.dtype).contiguous()
        for name, tensor in stored.items()
    }
    if all(_is_same(new[name], tensor) for name, tensor in stored.items()):
        return False
    save_file(new, out, header_of(file) or None)
    return True


def rewrite_checkpoint(pipeline: Any, file: Path, out: Path) -> None:
    """Whatever diffusers does not read is left out, such as an EMA copy of the old UNet."""
    stored = {
        name: tensor
        for name, tensor in load_file(file).items()
        if "." not in name or name.startswith(_PARTS_OF_A_CHECKPOINT)
    }
    for part, convert in _converters(pipeline):
        targets = _targets(stored, convert)
        check_holds_all(part, targets, file)
        for name, tensor in by_plain_name(part.state_dict()).items():
            targets[name].copy_(tensor)
    save_file(stored, out, header_of(file) or None)


def _converters(pipeline: Any) -> list[tuple[Any, Callable[[Tensors], Tensors]]]:
    """For each part that can change, what diffusers makes of a checkpoint's tensors."""
    unet, first = pipeline.unet, pipeline.text_encoder

    def open_clip(encoder: Any, prefix: str) -> Callable[[Tensors], Tensors]:
        return lambda all_: converters.convert_open_clip_checkpoint(encoder, all_, prefix)

    def either_clip(all_: Tensors) -> Tensors:
        of_version_2 = open_clip(first, "cond_stage_model.model.")
        return converters.convert_ldm_clip_checkpoint(all_) or of_version_2(all_)

    parts = [
        (unet, lambda all_: converters.convert_ldm_unet_checkpoint(all_, unet.config)),
        (first, either_clip),
    ]
    if second := getattr(pipeline, "text_encoder_2", None):
        parts.append((second, open_clip(second, "conditioner.embedders.1.model.")))
    return parts


def _targets(stored: Tensors, convert: Callable[[Tensors], Tensors]) -> Tensors:
    """Views of the stored tensors, under the model's names.

    diffusers renames, splits and transposes them, and has no way back. So it is given tensors
    that hold their own number and row, and each result says where it came from.
    """
    tensors = [tensor for tensor in stored.values() if tensor.ndim]
    names = [name for name, tensor in stored.items() if tensor.ndim]
    labels = {
        name: (number * _MOST_ROWS + torch.arange(len(tensor)))
        .view(-1, *[1] * (tensor.ndim - 1))
        .expand(tensor.shape)
        for number, (name, tensor) in enumerate(zip(names, tensors, strict=True))
    }
    targets = {}
    for name, label in by_plain_name(convert(labels)).items():
        if label is None:
            continue
        number, row = divmod(int(label[(0,) * label.ndim]), _MOST_ROWS)
        is_transposed = label.ndim == 2 and bool(label[0, 0] != label[0, -1])
        tensor = tensors[number]
        targets[name] = tensor.T if is_transposed else tensor[row : row + len(label)]
    return targets


def _is_same(ours: Tensor, stored: Tensor) -> bool:
    return ours.shape == stored.shape and torch.equal(ours, stored)
