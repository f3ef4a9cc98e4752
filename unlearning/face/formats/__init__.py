"""Open a face model, whatever its format."""

from pathlib import Path

from unlearning import onnx_file
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.dlib_model import DlibModel
from unlearning.face.formats.onnx_model import OnnxModel
from unlearning.face.formats.state_model import StateDictModel
from unlearning.face.profile import CONVENTION, Profile
from unlearning.files import read_input

_FORMATS: tuple[type[FaceModel], ...] = (DlibModel, StateDictModel, OnnxModel)
SUFFIXES = {
    ".dat": ".dat",
    ".onnx": ".onnx",
    ".safetensors": ".safetensors",
    ".pt": ".pt",
    ".pth": ".pt",
}
"""The usual endings of model files, and the `suffix` of the model that each promises."""
_GIT_LFS = b"version https://git-lfs"


def read_model(content: bytes, profile: Profile = CONVENTION) -> FaceModel:
    return _format_of(content)(content, profile)


def load_model(path: Path, profile: Profile = CONVENTION) -> FaceModel:
    """An ONNX model's external data is taken in, so that `content` is one whole file."""
    content = read_input(path, what="model file", limit=onnx_file.MAX_BYTES)
    try:
        if _format_of(content) is OnnxModel:
            content = onnx_file.with_external_data(content, path.parent)
        return read_model(content, profile)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _format_of(content: bytes) -> type[FaceModel]:
    """Tell the format by the content, not by a file's name."""
    if not content:
        raise InputError("The model file is empty.")
    if content.startswith(_GIT_LFS):
        raise InputError("The model file is only a Git LFS pointer. Run: git lfs pull")
    for model_class in _FORMATS:
        if model_class.recognises(content):
            return model_class
    raise InputError(
        "The model file is truncated or in an unknown format. Vestige reads ONNX, safetensors, "
        "PyTorch state dicts and dlib's face ResNet."
    )
