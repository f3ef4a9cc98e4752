"""Open a recogniser's weights. This needs torch, so the web process never imports it."""

import threading
from pkgutil import resolve_name

from unlearning.face.alignment import Aligner
from unlearning.face.formats.base import FaceModel
from vestige.kinds.catalogue import kind_of
from vestige.kinds.recogniser import Recogniser
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.registry.services import read_base, read_weights

_kept = threading.local()


def open_version(version: ModelVersion) -> FaceModel:
    return _opened(version.model, read_weights(version))


def open_base(model: RegisteredModel) -> FaceModel:
    return _opened(model, read_base(model))


def _opened(model: RegisteredModel, content: bytes) -> FaceModel:
    kind = kind_of(model)
    assert isinstance(kind, Recogniser)
    opened: FaceModel = resolve_name(kind.reader)(content, model.run_as)
    return opened


def kept_open(version: ModelVersion) -> tuple[FaceModel, Aligner]:
    """For embedding alone. Each thread keeps its last, since opening one takes long."""
    key = (version.sha256, version.model.run_as)
    if getattr(_kept, "key", None) != key:
        _kept.key, _kept.opened = None, None
        model = open_version(version)
        _kept.key, _kept.opened = key, (model, model.aligner())
    opened: tuple[FaceModel, Aligner] = _kept.opened
    return opened


def close_if_retired() -> None:
    """Old weights may hold somebody who has since been erased."""
    live = ModelVersion.objects.filter(state=ModelVersion.State.LIVE)
    if (key := getattr(_kept, "key", None)) and not live.filter(sha256=key[0]).exists():
        _kept.key, _kept.opened = None, None
