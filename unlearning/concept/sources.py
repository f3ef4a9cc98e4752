"""Find a pipeline's files, and refuse what is of another family or could run code."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from unlearning.concept.layout import (
    CHECKPOINT,
    CONFIGURATION_ENDINGS,
    DESIGNS,
    INDEX,
    UNOPENED,
    WEIGHTED,
    Layout,
)
from unlearning.concept.testbed import shipped
from unlearning.errors import InputError
from unlearning.files import sha256_of

TAKEN = "Vestige takes Stable Diffusion 1.x, 2.x and XL, and as diffusers folders, 3 and FLUX.1."
_LIBRARIES = (None, "diffusers", "transformers", "stable_diffusion")
_FIRST_LAYER, _CHANNELS = "model.diffusion_model.input_blocks.0.0.weight", 4
_PICKLES = (".bin", ".ckpt", ".pt", ".pth", ".pkl")
# A part of a tensor's name that gives another family's checkpoint away.
_OTHER_FAMILIES = {
    "double_blocks.": "FLUX",
    "joint_blocks.": "Stable Diffusion 3",
    "adaln_single.": "PixArt",
    "t_block.": "PixArt",
    "clip_txt_pooled_mapper.": "Stable Cascade",
    "control_model.": "ControlNet",
    "conditioner.embedders.0.model.": "XL's refiner",
    "edm_": "a model with an EDM noise schedule",
}
_WEIGHTS_ON_THE_HUB = ("*model.safetensors", "*model-*[0-9].safetensors", "*.fp16*.safetensors")
_USUAL_CONFIGURATION = {
    "StableDiffusionPipeline": "stable-diffusion-v1-5/stable-diffusion-v1-5",
    "StableDiffusionXLPipeline": "stabilityai/stable-diffusion-xl-base-1.0",
}


def located(source: str | Path) -> Path:
    """A folder, a single file, "testbed", or a name on the hub, which is downloaded."""
    path = Path(source)
    if path.exists():
        return path
    if source == "testbed":
        return shipped.PIPELINE
    if len(path.parts) != 2 or path.parent.exists() or path.suffix in (".safetensors", *_PICKLES):
        raise InputError(f"The model {path} does not exist.")
    return _downloaded(str(source), _WEIGHTS_ON_THE_HUB)


def usual_configuration(file: Path) -> Path:
    """A folder of a single file's family, without weights."""
    if any(name.startswith("cond_stage_model.model.") for name in tensor_names(file)):
        raise InputError(
            f"{file} is of Stable Diffusion 2.x, and does not say what size it draws or whether it "
            "predicts noise or v. As its config, give the diffusers folder that it came from."
        )
    return _downloaded(_USUAL_CONFIGURATION[_class_of_file(file)], ())


def _downloaded(name: str, weights: Sequence[str]) -> Path:
    """Each part gets the first of those patterns under which the hub has weights for it."""
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # The index first, so that another family is refused before its weights come.
        class_in(Path(hf_hub_download(name, INDEX)))
        configuration = [INDEX, *(f"*/*{ending}" for ending in CONFIGURATION_ENDINGS)]
        folder = Path(snapshot_download(name, allow_patterns=configuration))
        for part in (*WEIGHTED, *UNOPENED):
            for pattern in [*weights, *["*model.bin"] * bool(weights and part in UNOPENED)]:
                if (folder / part / "config.json").exists():
                    snapshot_download(name, allow_patterns=f"{part}/{pattern}")
                if any((folder / part).glob(pattern)):
                    break
    except InputError:
        raise
    except Exception as error:  # The hub's client and its transport have no base class in common.
        raise InputError(
            f"{name} is no folder, and the model hub gave no diffusers pipeline under that name "
            f"({type(error).__name__})."
        ) from None
    return folder


def single_file_of(path: Path) -> Path | None:
    """None if the weights lie as diffusers keeps them."""
    file = path / CHECKPOINT if path.is_dir() else path
    return file if file.exists() else None


def class_of(path: Path) -> str:
    """The name of the pipeline's class."""
    if file := single_file_of(path):
        return _class_of_file(file)
    name, layout = class_in(path / INDEX), Layout(path)
    for part in (DESIGNS[name].denoiser, "vae", "text_encoder"):
        if not layout.loaded(part):
            raise InputError(
                f"{path / part} holds no safetensors file that diffusers reads. Other formats can "
                "run code when they are opened, so convert it first."
            )
    return name


def tensor_names(path: Path) -> list[str]:
    if path.suffix.lower() in _PICKLES:
        raise InputError(f"{path} can run code when it is opened. Convert it to safetensors first.")
    try:
        with safe_open(path, "pt") as file:
            return list(file.keys())
    except (SafetensorError, OSError):
        raise InputError(f"{path} is missing, truncated, or no safetensors file.") from None


def hashes_of(path: Path, extras: Iterable[Path] = ()) -> dict[str, str]:
    """SHA-256 of each component. A folder's is of its files' lines, as sha256sum prints them."""
    parts = sorted(path.iterdir()) if path.is_dir() else [path]
    kept = [part for part in parts if not part.name.startswith(".")]
    return {part.name: _hash(part) for part in kept} | {f"+{e.name}": _hash(e) for e in extras}


def _hash(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("[!.]*") if file.is_file())
        lines = "".join(f"{_hash(file)}  {file.relative_to(path).as_posix()}\n" for file in files)
        return hashlib.sha256(lines.encode()).hexdigest()
    return sha256_of(path)


def index_of(path: Path) -> dict[str, Any]:
    try:
        entries = dict(json.loads(path.read_bytes()))
        return {**entries, "_class_name": str(entries["_class_name"])}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is missing or damaged, so this is no diffusers folder.") from None


def class_in(index: Path) -> str:
    name = (entries := index_of(index))["_class_name"]
    if name not in DESIGNS:
        raise InputError(f"{index.parent} is a {name}. {TAKEN}")
    for part, entry in entries.items():
        if isinstance(entry, list) and entry and entry[0] not in _LIBRARIES:
            raise InputError(f"Its {part} needs code of its own, which Vestige does not run.")
    return str(name)


def _class_of_file(path: Path) -> str:
    names = tensor_names(path)
    for mark, family in _OTHER_FAMILIES.items():
        if any(mark in name for name in names):
            raise InputError(f"{path} is a checkpoint of {family}. {TAKEN}")
    if not any(name.startswith("model.diffusion_model.input_blocks.") for name in names):
        raise InputError(f"{path} is no whole checkpoint. It may be a LoRA. {TAKEN}")
    with safe_open(path, "pt") as file:
        if _FIRST_LAYER in names and file.get_slice(_FIRST_LAYER).get_shape()[1] != _CHANNELS:
            raise InputError(f"{path} is for inpainting or editing. {TAKEN}")
    is_xl = any(name.startswith("conditioner.embedders.") for name in names)
    return "StableDiffusionXLPipeline" if is_xl else "StableDiffusionPipeline"
