"""Open a registered model's files. This needs torch, so the web process never imports it."""

from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from vestige.registry import services
from vestige.registry.models import ModelVersion, RegisteredModel


def open_version(version: ModelVersion) -> FaceModel:
    return read_model(services.read_weights(version), version.model.run_as)


def open_base(model: RegisteredModel) -> FaceModel | None:
    if not model.base_sha256:
        return None
    content = services.read_checked(model.base_path, model.base_sha256, f"the base of {model}")
    return read_model(content, model.run_as)
