"""Open a pipeline as it is served, and write one that stock diffusers opens."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from safetensors.torch import load_file, save_file

from unlearning.concept import sources
from unlearning.concept.adapters import Adapters
from unlearning.concept.model import ConceptModel, Origin
from unlearning.concept.testbed.shipped import MARK
from unlearning.errors import InputError, VestigeError


def load_pipeline(
    source: str | Path,
    *,
    loras: Mapping[Path, float] | None = None,
    tokens: Sequence[Path] = (),
    config: Path | None = None,
) -> ConceptModel:
    """`loras`, each at its scale, and learned `tokens` are merged in, so that they are erased too.

    A single file holds no configuration. Without `config`, a diffusers folder of its family,
    diffusers fetches that from the hub.
    """
    path, loras = sources.located(source), loras or {}
    name = sources.class_of(path)
    for extra in (*loras, *tokens):
        sources.tensor_names(extra)
    with _reading(path):
        pipeline = _opened(getattr(diffusers, name), path, config)
    if pipeline.unet.config.in_channels != pipeline.vae.config.latent_channels:
        raise InputError(f"{path} is for inpainting or editing. {sources.FAMILIES}")
    for lora, scale in loras.items():
        with _reading(lora):
            _merge_lora(pipeline, lora, scale)
    for file in tokens:
        with _reading(file):
            _add_token(pipeline, file)
    hashes = sources.hashes_of(path, [*loras, *tokens])
    origin = Origin(hashes, _learned_tokens(pipeline.tokenizer), (path / MARK).exists())
    model = ConceptModel(pipeline, origin)
    if (adapter := path / sources.ADAPTER_FILE).exists():
        with _reading(adapter):
            model.adapters = Adapters.restored(model.unet, load_file(adapter))
    return model


def save_pipeline(model: ConceptModel, folder: Path) -> None:
    """The folder appears whole, or not at all."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as work:
            model.pipeline.save_pretrained(partial := Path(work, "model"))
            _drop_paths(partial)
            if model.adapters:
                save_file(model.adapters.state_dict(), partial / sources.ADAPTER_FILE)
            if model.origin.is_testbed:
                (partial / MARK).write_text("This pipeline was made from Vestige's testbed.\n")
            partial.rename(folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from None


def _drop_paths(folder: Path) -> None:
    """diffusers notes where each part came from, which would change every component's hash."""
    for path in (folder / sources.INDEX, *folder.glob("*/config.json")):
        config = json.loads(path.read_bytes())
        config.pop("_name_or_path", None)
        path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")


def _opened(kind: Any, path: Path, config: Path | None) -> Any:
    if not path.is_dir():
        if config:
            sources.class_in(config / sources.INDEX)
        return kind.from_single_file(
            str(path), config=config and str(config), local_files_only=bool(config)
        )
    has_full_precision = (path / "unet" / "diffusion_pytorch_model.safetensors").exists()
    is_half = not has_full_precision and any((path / "unet").glob("*.fp16*"))
    return kind.from_pretrained(
        path, use_safetensors=True, dtype=torch.float32, variant="fp16" if is_half else None
    )


def _merge_lora(pipeline: Any, file: Path, scale: float) -> None:
    pipeline.load_lora_weights(load_file(file))
    if not any(pipeline.get_list_adapters().values()):
        raise InputError(f"{file} is no LoRA for this model.")
    pipeline.fuse_lora(lora_scale=scale)
    pipeline.unload_lora_weights()


def _add_token(pipeline: Any, file: Path) -> None:
    """Its name is the one in the file or, where there is none, the file's own."""
    tensors = load_file(file)
    if set(tensors) == {"clip_l", "clip_g"}:
        for key, suffix in (("clip_l", ""), ("clip_g", "_2")):
            parts = {p: getattr(pipeline, p + suffix) for p in ("tokenizer", "text_encoder")}
            pipeline.load_textual_inversion(tensors[key], token=file.stem, **parts)
        return
    ((key, vectors),) = tensors.items()
    token = file.stem if key == "emb_params" else key
    pipeline.load_textual_inversion(vectors, token=token)


def _learned_tokens(tokenizer: Any) -> list[str]:
    """A token of several vectors is stored as NAME, NAME_1 and so on."""
    added = set(tokenizer.get_added_vocab()) - set(tokenizer.all_special_tokens)
    return sorted(token for token in added if token.rpartition("_")[0] not in added)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except VestigeError:
        raise
    except Exception as error:  # diffusers raises many kinds for a file that it cannot use.
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} cannot be opened: {cause}") from None
