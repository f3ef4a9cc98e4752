"""Networks that have never been trained on faces."""

from pathlib import Path

from unlearning.errors import InputError
from unlearning.face.formats import SUFFIXES, load_model, read_model, state_file
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.state_model import StateDictModel
from unlearning.face.networks import NEW, resnet
from unlearning.face.networks.stages import initialise, named_tensors
from unlearning.face.profile import CONVENTION, Profile


def new_model(
    architecture: str, *, seed: int = 0, suffix: str = "", profile: Profile = CONVENTION
) -> FaceModel:
    if architecture not in NEW:
        raise InputError(f"Unknown architecture {architecture!r}. Use {', '.join(NEW)}.")
    stages = NEW[architecture]()
    initialise(stages, seed)
    return read_model(state_file.new_file(named_tensors(stages), suffix), profile)


def open_checkpoint(source: str, profile: Profile = CONVENTION) -> FaceModel:
    """A model file, a Hugging Face folder, or a name on the hub such as microsoft/resnet-50."""
    path = Path(source)
    if path.is_dir():
        path /= "model.safetensors"
    elif len(path.parts) == 2 and not path.parent.exists() and path.suffix not in SUFFIXES:
        path = _download(source)
    return load_model(path, profile)


def with_embedding_layer(model: FaceModel, *, seed: int = 0, suffix: str = "") -> FaceModel | None:
    """An image classifier's ResNet-50 made into a recogniser, or None if the model is one."""
    if not isinstance(model, StateDictModel) or list(model.layout.stages)[-1] != "average":
        return None
    added = resnet.embedding_layer(model.dimension)
    initialise(added, seed)
    tensors = {name: t.cpu() for name, t in named_tensors(model.layout.stages | added).items()}
    return model.rewritten(state_file.new_file(tensors, suffix))


def _download(name: str) -> Path:
    # Imported late: it is slow to load, and few runs need it.
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's client and its transport have no base class in common.
        raise InputError(
            f"{name} is not a file, and the model hub gave no model.safetensors under that name "
            f"({type(error).__name__})."
        ) from None
