"""Open a pipeline as it is served."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from diffusers import DDIMScheduler
from safetensors.torch import load_file

from unlearning.concept import merging, sources, stored_tensors
from unlearning.concept.adapters import Adapters
from unlearning.concept.layout import ADAPTER_FILE, INDEX, TRAINABLE, UNOPENED, Layout
from unlearning.concept.model import ConceptModel, Origin
from unlearning.concept.saving import save_pipeline
from unlearning.concept.testbed.shipped import MARK
from unlearning.errors import InputError, VestigeError

__all__ = ["load_pipeline", "save_pipeline"]


def load_pipeline(
    source: str | Path,
    *,
    loras: Mapping[Path, float] | None = None,
    tokens: Sequence[Path] = (),
    config: Path | None = None,
) -> ConceptModel:
    """`loras`, each at its scale, and learned `tokens` are merged in, so that they are erased too.

    A single file holds no configuration. Without `config`, a diffusers folder of its family,
    the usual one is fetched from the hub.
    """
    path, loras = sources.located(source), loras or {}
    kind = getattr(diffusers, sources.class_of(path))
    for extra in (*loras, *tokens):
        sources.tensor_names(extra)
    with _reading(path):
        if file := sources.single_file_of(path):
            pipeline = _from_single_file(kind, file, path if path.is_dir() else config)
        else:
            pipeline = _from_folder(kind, path)
    for lora, scale in loras.items():
        with _reading(lora):
            merging.merge_lora(pipeline, lora, scale)
    for token in tokens:
        with _reading(token):
            merging.add_token(pipeline, token)
    origin = Origin(
        sources.hashes_of(path, [*loras, *tokens]),
        merging.learned_tokens(pipeline.tokenizer),
        is_testbed := (path / MARK).exists(),
        path.absolute(),
        has_new_tokens=bool(tokens),
        is_small=is_testbed,
    )
    model = ConceptModel(pipeline, origin)
    if model.latent_shape[0] != pipeline.vae.config.latent_channels:
        raise InputError(f"{path} is for inpainting or editing. {sources.TAKEN}")
    if (adapter := path / ADAPTER_FILE).exists():
        with _reading(adapter):
            model.adapters = Adapters.restored(model.denoiser, load_file(adapter))
    return model


def _from_folder(kind: Any, folder: Path) -> Any:
    layout = Layout(folder)
    # Stable Diffusion 3 is often served without T5, but diffusers must be told so.
    absent = {
        p: None for p, entry in sources.index_of(folder / INDEX).items() if entry == [None, None]
    }
    without = _without(kind) | absent
    pipeline = kind.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, variant=layout.variant, **without
    )
    # An old VAE's tensors have other names, which diffusers knows. No erasure changes it.
    for name in TRAINABLE:
        if part := getattr(pipeline, name, None):
            files = [folder / file for file in layout.loaded(name) if file.suffix != ".json"]
            stored = [each for file in files for each in sources.tensor_names(file)]
            stored_tensors.check_holds_all(part, stored, folder / name)
    return pipeline


def _from_single_file(kind: Any, file: Path, config: Path | None) -> Any:
    sources.class_in((config := config or sources.usual_configuration(file)) / INDEX)
    pipeline = kind.from_single_file(
        str(file), config=str(config), local_files_only=True, dtype=torch.float32, **_without(kind)
    )
    _follow_marks(pipeline, file)
    return pipeline


def _follow_marks(pipeline: Any, file: Path) -> None:
    """ComfyUI and its kin take the noise schedule from these, and diffusers ignores them."""
    names, header = sources.tensor_names(file), stored_tensors.header_of(file)
    marked: dict[str, object] = {}
    if "v_pred" in names or header.get("modelspec.prediction_type") == "v":
        marked |= {"prediction_type": "v_prediction"}
    if "ztsnr" in names:
        marked |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    if marked:
        scheduler = pipeline.scheduler
        # Not every scheduler can rescale its betas.
        kind = type(scheduler) if marked.keys() <= scheduler.config.keys() else DDIMScheduler
        pipeline.scheduler = kind.from_config(scheduler.config, **marked)


def _without(kind: Any) -> dict[str, None]:
    return {part: None for part in UNOPENED if part in inspect.signature(kind).parameters}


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
