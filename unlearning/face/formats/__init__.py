"""Open a face model, whatever its format."""

from pathlib import Path

from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.dlib_model import DlibModel
from unlearning.files import MEGABYTE, read_input

MAX_BYTES = 2048 * MEGABYTE
_FORMATS: tuple[type[FaceModel], ...] = (DlibModel,)


def read_model(content: bytes) -> FaceModel:
    """Tell the format by the content, not by a file's name."""
    if not content:
        raise InputError("The model file is empty.")
    for model_class in _FORMATS:
        if model_class.recognises(content):
            return model_class(content)
    raise InputError(
        "The model file is truncated or in an unknown format. "
        "Vestige reads dlib's face-recognition ResNet (.dat)."
    )


def load_model(path: Path) -> FaceModel:
    content = read_input(path, what="model file", limit=MAX_BYTES)
    try:
        return read_model(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
