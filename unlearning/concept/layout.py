"""Which files of a diffusers folder are read, and which are handed back."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

INDEX, ADAPTER_FILE = "model_index.json", "receler.safetensors"
# A folder that has this holds its weights there, as a single file, beside its configuration.
CHECKPOINT = "checkpoint.safetensors"


class Design(NamedTuple):
    family: str
    # The folder of its denoiser.
    denoiser: str


# The pipelines that Vestige takes, by their classes in diffusers.
DESIGNS = {
    "StableDiffusionPipeline": Design("Stable Diffusion", "unet"),
    "StableDiffusionXLPipeline": Design("Stable Diffusion XL", "unet"),
    "StableDiffusion3Pipeline": Design("Stable Diffusion 3", "transformer"),
    "FluxPipeline": Design("FLUX", "transformer"),
}
READERS = ("", "_2", "_3")
# An erasure or a LoRA may change these.
TRAINABLE = ("unet", "transformer", *(f"text_encoder{suffix}" for suffix in READERS))
WEIGHTED = (*TRAINABLE, "vae")
# The last is the vocabulary of T5.
CONFIGURATION_ENDINGS = (".json", ".txt", "spiece.model")
# Vestige never opens these, so it makes no difference how their weights are stored.
UNOPENED = ("safety_checker", "feature_extractor", "image_encoder")
_PARTS = (*WEIGHTED, *UNOPENED, "scheduler", *(f"tokenizer{suffix}" for suffix in READERS))
_WEIGHTS = re.compile(
    r"(diffusion_pytorch_model|model)(\.fp16)?(-\d+-of-\d+)?(\.fp16)?"
    r"\.safetensors(\.index(\.fp16)?\.json)?"
)


class Layout:
    """A file that is no part of the pipeline, such as a sample picture, may show the person."""

    def __init__(self, folder: Path) -> None:
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        self.names = sorted(filter(_belongs, map(PurePosixPath, files)))
        is_half = any(self._stored(p, True) and not self._stored(p, False) for p in WEIGHTED)
        self.variant = "fp16" if is_half else None

    @property
    def configuration(self) -> list[PurePosixPath]:
        """All but the weights of the parts that are opened."""
        return [name for name in self.names if not _is_weights(name)]

    def loaded(self, part: str) -> list[PurePosixPath]:
        """The weights that diffusers reads of a part, and their index if they are sharded."""
        return self._stored(part, bool(self.variant)) or self._stored(part, False)

    def every_copy(self, part: str) -> list[PurePosixPath]:
        return self._stored(part, False) + self._stored(part, True)

    def _stored(self, part: str, is_half: bool) -> list[PurePosixPath]:
        own = [name for name in self.names if name.parent.name == part and _is_weights(name)]
        own = [name for name in own if (".fp16" in name.name) == is_half]
        return own if any(name.suffix == ".safetensors" for name in own) else []


def _belongs(name: PurePosixPath) -> bool:
    if str(name.parent) not in _PARTS or name.name.startswith("."):
        return str(name) == INDEX
    if name.parent.name in UNOPENED:
        return name.suffix in (".json", ".safetensors", ".bin")
    is_configuration = name.name.endswith(CONFIGURATION_ENDINGS) and ".index." not in name.name
    return is_configuration or _is_weights(name)


def _is_weights(name: PurePosixPath) -> bool:
    return name.parent.name in WEIGHTED and bool(_WEIGHTS.fullmatch(name.name))
