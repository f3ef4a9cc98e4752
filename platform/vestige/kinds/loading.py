"""Open a recogniser's weights. This needs torch, so the web process never imports it."""

from pkgutil import resolve_name

from unlearning.face.formats.base import FaceModel
from vestige.kinds.catalogue import kind_of
from vestige.kinds.recogniser import Recogniser
from vestige.registry.models import ModelVersion
from vestige.registry.services import read_weights


def open_version(version: ModelVersion) -> FaceModel:
    kind = kind_of(version.model)
    assert isinstance(kind, Recogniser)
    opened: FaceModel = resolve_name(kind.reader)(read_weights(version), version.model.run_as)
    return opened
