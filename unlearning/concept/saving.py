"""Hand a pipeline back as it came: the same layout, tensors' names and precision."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import CLIPTextModel

from unlearning.concept import sources, stored_tensors
from unlearning.concept.layout import ADAPTER_FILE, CHECKPOINT, INDEX, UNOPENED, WEIGHTED, Layout
from unlearning.concept.model import ConceptModel
from unlearning.concept.stored_tensors import CLIP_PREFIX
from unlearning.concept.testbed.shipped import MARK
from unlearning.errors import InputError

_IN_A_CHECKPOINT: dict[str, str | tuple[str, ...]] = {
    "unet": "model.diffusion_model.",
    "vae": "first_stage_model.",
    **dict.fromkeys(("text_encoder", "text_encoder_2"), ("cond_stage_model.", "conditioner.")),
}


def save_pipeline(model: ConceptModel, folder: Path, *, single_file: bool = False) -> None:
    """It appears whole, or not at all.

    A model from a single file can go back into one. With `single_file`, `folder` is that file if
    its name ends in .safetensors, and otherwise a folder that holds it beside its configuration.
    """
    source = model.origin.source
    file = source and sources.single_file_of(source)
    if single_file:
        check_fits_a_single_file(model)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as work:
            (partial := Path(work, "model")).mkdir()
            if file and (single_file or file != source) and not model.origin.learned_tokens:
                stored_tensors.rewrite_checkpoint(model.pipeline, file, partial / CHECKPOINT)
                _write_configuration(model, partial)
            elif source and source.is_dir() and not file:
                _write_as_it_came(model, source, partial)
            else:
                _write_anew(model, file, partial)
            if model.adapters:
                save_file(model.adapters.state_dict(), partial / ADAPTER_FILE)
            if model.origin.is_testbed:
                (partial / MARK).write_text("This pipeline was made from Vestige's testbed.\n")
            is_bare = single_file and folder.suffix == ".safetensors"
            (partial / CHECKPOINT if is_bare else partial).rename(folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}.") from None


def check_fits_a_single_file(model: ConceptModel, *, gets_adapters: bool = False) -> None:
    if not (model.origin.source and sources.single_file_of(model.origin.source)):
        raise InputError("Only a model that came as a single file can be written as one.")
    if model.origin.learned_tokens or model.adapters or gets_adapters:
        raise InputError("A single file has no place for learned tokens or Receler's adapters.")


def _write_as_it_came(model: ConceptModel, source: Path, out: Path) -> None:
    """Of a part that has changed, any copy in another precision is left out: it was not erased."""
    layout = Layout(source)
    _copy(layout.configuration, source, out)
    for name in WEIGHTED:
        part, loaded = getattr(model.pipeline, name, None), layout.loaded(name)
        rewritten = [
            file
            for file in loaded
            if part
            and file.suffix == ".safetensors"
            and stored_tensors.rewrite(part, source / file, out / file)
        ]
        _copy(set(loaded if rewritten else layout.every_copy(name)) - set(rewritten), source, out)
    _add_learned_tokens(model, out)


def _write_anew(model: ConceptModel, file: Path | None, out: Path) -> None:
    """In the form that transformers 4 reads too, and in the precision of the single file."""
    _write_configuration(model, out)
    stored = load_file(file) if file else {}
    for name in WEIGHTED:
        if part := getattr(model.pipeline, name, None):
            own = (t for key, t in stored.items() if key.startswith(_IN_A_CHECKPOINT.get(name, ())))
            precision = next((t.dtype for t in own if t.ndim > 1 and t.is_floating_point()), None)
            is_clip = name.startswith("text_encoder")
            prefix = CLIP_PREFIX * isinstance(part, CLIPTextModel)
            tensors = {
                prefix + key.removeprefix(prefix): tensor.to(
                    "cpu", precision, copy=True
                ).contiguous()
                for key, tensor in part.state_dict().items()
            }
            stem = "model" if is_clip else "diffusion_pytorch_model"
            save_file(tensors, out / name / f"{stem}.safetensors", {"format": "pt"})


def _write_configuration(model: ConceptModel, out: Path) -> None:
    pipeline = model.pipeline
    pipeline.save_config(out)
    pipeline.scheduler.save_pretrained(out / "scheduler")
    for name in (model.family.part, "vae"):
        getattr(pipeline, name).save_config(out / name)
    for reader in model.readers:
        suffix, encoder, tokenizer = reader.suffix, reader.encoder, reader.tokenizer
        encoder.config.save_pretrained(out / f"text_encoder{suffix}")
        tokenizer.save_pretrained(out / f"tokenizer{suffix}")
        tokenizer.backend_tokenizer.model.save(str(out / f"tokenizer{suffix}"))
    _add_learned_tokens(model, out)
    for path in (out / INDEX, *out.glob("*/config.json")):
        with _editing(path) as config:
            # Where a part came from would change its hash.
            config.pop("_name_or_path", None)
            config.update({part: [None, None] for part in UNOPENED if part in config})


def _add_learned_tokens(model: ConceptModel, out: Path) -> None:
    if not model.origin.has_new_tokens:
        return
    for reader in model.readers:
        suffix, encoder, tokenizer = reader.suffix, reader.encoder, reader.tokenizer
        with _editing(out / f"text_encoder{suffix}" / "config.json") as settings:
            settings["vocab_size"] = encoder.get_input_embeddings().num_embeddings
        with _editing(out / f"tokenizer{suffix}" / "tokenizer_config.json") as settings:
            added = tokenizer.added_tokens_decoder.items()
            settings["added_tokens_decoder"] = {str(n): token.__getstate__() for n, token in added}


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Any]]:
    yield (content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content, indent=2, sort_keys=True) + "\n")


def _copy(names: Iterable[PurePosixPath], source: Path, out: Path) -> None:
    for name in names:
        (out / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, out / name)
