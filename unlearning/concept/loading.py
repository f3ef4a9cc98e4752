"""Open a pipeline as it is served."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diffusers
import transformers
from diffusers import DDIMScheduler
from safetensors.torch import load_file

from unlearning.concept import merging, sources, stored_tensors
from unlearning.concept.adapters import Adapters
from unlearning.concept.layout import ADAPTER_FILE, INDEX, TRAINABLE, UNOPENED, WEIGHTED, Layout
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
    beside: ConceptModel | None = None,
) -> ConceptModel:
    """`loras`, each at its scale, and learned `tokens` are merged in, so that they are erased too.

    A single file holds no configuration. Without `config`, a diffusers folder of its family,
    the usual one is fetched from the hub. A part whose files are those of the model `beside` is
    shared with that one, so change neither of the two.
    """
    path, loras = sources.located(source), loras or {}
    kind = getattr(diffusers, sources.class_of(path))
    for extra in (*loras, *tokens):
        sources.tensor_names(extra)
    hashes = sources.hashes_of(path, [*loras, *tokens])
    with _reading(path):
        if file := sources.single_file_of(path):
            pipeline = _from_single_file(kind, file, path if path.is_dir() else config)
        else:
            pipeline = _from_folder(kind, path, _shared(hashes, beside))
    for lora, scale in loras.items():
        with _reading(lora):
            merging.merge_lora(pipeline, lora, scale)
    for token in tokens:
        with _reading(token):
            merging.add_token(pipeline, token)
    origin = Origin(
        hashes,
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


def _shared(hashes: dict[str, str], other: ConceptModel | None) -> dict[str, Any]:
    # What was merged into a model is not in its parts' files.
    if other is None or any(name.startswith("+") for name in hashes | other.origin.hashes):
        return {}
    same = dict(hashes.items() & other.origin.hashes.items())
    frozen = ("vae", *(reader.part for reader in other.readers))
    return {name: getattr(other.pipeline, name) for name in frozen if name in same}


def _from_folder(kind: Any, folder: Path, shared: dict[str, Any]) -> Any:
    layout = Layout(folder)
    # Stable Diffusion 3 is often served without T5, but diffusers must be told so.
    absent = {
        p: None for p, entry in sources.index_of(folder / INDEX).items() if entry == [None, None]
    }
    files = {
        part: [folder / file for file in layout.loaded(part) if file.suffix != ".json"]
        for part in WEIGHTED
    }
    pipeline = kind.from_pretrained(
        folder,
        use_safetensors=True,
        dtype={part: stored_tensors.precision_of(each) for part, each in files.items()},
        variant=layout.variant,
        **_without(kind) | absent | shared,
    )
    # An old VAE's tensors have other names, which diffusers knows. No erasure changes it.
    for name in TRAINABLE:
        if part := getattr(pipeline, name, None):
            stored = [each for file in files[name] for each in sources.tensor_names(file)]
            stored_tensors.check_holds_all(part, stored, folder / name)
    return pipeline


def _from_single_file(kind: Any, file: Path, config: Path | None) -> Any:
    sources.class_in((config := config or sources.usual_configuration(file)) / INDEX)
    precision = stored_tensors.precision_of([file])
    pipeline = kind.from_single_file(
        str(file), config=str(config), local_files_only=True, dtype=precision, **_without(kind)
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
