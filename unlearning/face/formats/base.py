"""The interface between model formats and everything that trains or audits them.

A format need not be a torch module throughout. It needs a way to embed, and a way to cut
itself into a frozen front, run by any runtime, and a torch tail whose weights go back into
the same kind of file.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from torch import Tensor

from unlearning.errors import DivergedError, InputError, VestigeError
from unlearning.face.alignment import Aligner, DlibAligner
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.crops import CropShape
from unlearning.face.formats.split import SplitNetwork
from unlearning.face.formats.taps import Observation
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.profile import CONVENTION, Profile
from unlearning.face.scrfd import ScrfdAligner
from unlearning.face.settings import Cut

_RUNTIME_TOLERANCE = 1e-4
# Beyond this, a distance between embeddings overflows float32.
_LARGEST_OUTPUT = 1e17


class FaceModel(ABC):
    format: ClassVar[str]
    usual_metric: ClassVar[Metric] = Metric.COSINE
    usual_threshold: ClassVar[float | None] = None
    can_hold_classifier: ClassVar[bool] = False
    suffix: str
    crop_shape: CropShape

    def __init__(self, content: bytes, profile: Profile = CONVENTION) -> None:
        self.content = content
        self.profile = profile
        self.metric = profile.metric or self.usual_metric
        threshold = profile.threshold
        if threshold is None and self.metric is self.usual_metric:
            threshold = self.usual_threshold
        # Without a threshold, the audit sets one by the false-match rate.
        self.rule = None if threshold is None else MatchRule(self.metric, threshold)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @staticmethod
    @abstractmethod
    def recognises(content: bytes) -> bool:
        """Whether the file claims this format. It may still prove damaged."""

    @abstractmethod
    def embed(self, crops: Pixels) -> Vectors:
        """[photos, height, width, 3] to [photos, dimension], by the fastest faithful route."""

    def embed_natively(self, crops: Pixels) -> Vectors:
        """The same, in the runtime that the model's owner deploys."""
        return self.embed(crops)

    @abstractmethod
    def depths(self) -> Collection[int]:
        """The taps that `observe` can read."""

    @abstractmethod
    def observe(self, crops: Pixels, depths: Collection[int]) -> Observation:
        """The embeddings, and what flows at those of `depths` that this model has."""

    @abstractmethod
    def tensors(self) -> Mapping[str, Tensor]:
        """Every weight in the file, under its name there."""

    @abstractmethod
    def with_weights(self, weights: Mapping[str, Tensor]) -> bytes:
        """The file with these of its `tensors` replaced, by ones in float32."""

    @abstractmethod
    def _split(self, layers: Cut) -> SplitNetwork: ...

    def split(self, layers: Cut) -> SplitNetwork:
        """Cut the network so that its last layers, its late ones or all of them can train.

        A `block` starts at the last part that holds two convolutions.
        """
        self.check_trainable()
        return self._split(layers)

    @property
    def obstacle(self) -> str:
        """Why this model can be audited but not changed, if that is so."""
        return ""

    def check_trainable(self) -> None:
        if self.obstacle:
            raise InputError(f"This model can be audited, but not changed: {self.obstacle}")

    @property
    def left_out(self) -> list[str]:
        """Entries of the file that are not written back, because they hold training state."""
        return []

    @property
    def classifier(self) -> Tensor | None:
        """A row for each training identity, if the file still has them: [classes, dimension]."""
        return None

    def rewritten(self, content: bytes) -> Self:
        """Another file of this model, run the same way."""
        return type(self)(content, self.profile)

    def exported(self, network: SplitNetwork, crops: Pixels) -> Self:
        """Load a trained copy back from its file, and see on `crops` that nothing was lost."""
        content = network.export()
        trained = network.device.run_exactly(network.tail, network.activations(crops)).numpy()
        if not np.abs(trained).max() < _LARGEST_OUTPUT:
            raise DivergedError("Training diverged to NaN or infinity. Lower the learning rate.")
        model = self.rewritten(content)
        if not outputs_agree(trained, model.embed_natively(crops)):
            raise VestigeError("The exported file does not compute what was trained.")
        return model

    def without_classes(self, rows: Collection[int]) -> Self:
        raise InputError(f"A {self.format} file holds no classifier.")

    def with_classifier(self, rows: Tensor) -> Self:
        raise InputError(f"A {self.format} file cannot hold a classifier.")

    def with_classifier_times(self, matrix: Tensor) -> Self:
        """Its rows are templates, so they follow a change of key."""
        return self

    def untrained(self, seed: int) -> Self:
        raise InputError(
            f"A {self.format} file cannot be trained from scratch. Name the base model that its "
            "training began from."
        )

    def aligner(self) -> Aligner:
        """What turns a photo into this model's crop."""
        if self.profile.detector in (None, "dlib"):
            return DlibAligner(self.crop_shape)
        return ScrfdAligner(self.crop_shape, str(self.profile.detector))


def outputs_agree(ours: Vectors, theirs: Vectors) -> bool:
    """To 1e-4, of the largest output where that is above 1."""
    limit = _RUNTIME_TOLERANCE * max(1, np.abs(theirs).max())
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= limit)
