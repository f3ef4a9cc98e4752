"""Open a registered model's files. This needs torch, so the web process never imports it."""

from typing import TYPE_CHECKING

from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from vestige.registry import services
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.reviews import decoders

if TYPE_CHECKING:
    from audits.face.decoder.base import Decoder


def open_version(version: ModelVersion) -> FaceModel:
    return read_model(services.read_weights(version), version.model.run_as)


def open_base(model: RegisteredModel) -> FaceModel | None:
    return read_model(services.read_base(model), model.run_as) if model.base_sha256 else None


def open_decoder(model: RegisteredModel) -> "Decoder | None":
    if (content := decoders.read_current(model)) is None:
        return None
    # diffusers takes seconds to import.
    from audits.face.decoder.own import OwnDecoder

    return OwnDecoder(content)
