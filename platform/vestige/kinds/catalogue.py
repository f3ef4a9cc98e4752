"""To add a kind of model, subclass `ModelKind` and enter it here under its format."""

from vestige.kinds.base import ModelKind
from vestige.kinds.generator import Generator
from vestige.kinds.recogniser import Recogniser
from vestige.registry.models import RegisteredModel

KINDS: dict[str, ModelKind] = {
    **dict.fromkeys(("dlib", "onnx", "state-dict"), Recogniser()),
    RegisteredModel.GENERATOR: Generator(),
}


def kind_of(model: RegisteredModel) -> ModelKind:
    return KINDS[model.format]
