"""The interface between model formats and everything that trains or audits them.

A format need not be a torch module throughout. It needs a way to embed, and a way to cut
itself into a frozen front, run by any runtime, and a torch tail whose weights go back into
the same kind of file. That fits a dlib file, an ONNX graph and a state dict alike.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor, nn

from unlearning.errors import DivergedError
from unlearning.face.alignment import Aligner, CropShape
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.matching import MatchRule
from unlearning.face.settings import Layers

_BATCH = 32


def in_batches(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([function(batch) for batch in inputs.split(_BATCH)])


class SplitNetwork:
    """A private, trainable copy of a model: `tail(activations(crops))` embeds the crops."""

    def __init__(
        self,
        front: Callable[[Tensor], Tensor],
        tail: nn.Module,
        write: Callable[[dict[str, Tensor]], bytes],
    ) -> None:
        self.tail = tail
        self._front = front
        self._write = write
        self._original = {name: value.clone() for name, value in tail.state_dict().items()}

    def activations(self, crops: Pixels) -> Tensor:
        """The frozen layers' output, which a method computes once and keeps."""
        return in_batches(self._front, torch.tensor(crops))

    def changed_layers(self) -> list[str]:
        return [
            name
            for name, value in self.tail.state_dict().items()
            if not torch.equal(value.cpu(), self._original[name])
        ]

    def export(self) -> bytes:
        """The original file with the tail's present weights."""
        weights = {name: value.cpu() for name, value in self.tail.state_dict().items()}
        if not all(value.isfinite().all() for value in weights.values()):
            raise DivergedError("Training diverged to NaN or infinity. Lower the learning rate.")
        return self._write(weights)


class FaceModel(ABC):
    format: ClassVar[str]
    suffix: ClassVar[str]
    crop_shape: CropShape
    rule: MatchRule

    def __init__(self, content: bytes) -> None:
        self.content = content

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @staticmethod
    @abstractmethod
    def recognises(content: bytes) -> bool:
        """Whether the file claims this format. It may still prove damaged."""

    @abstractmethod
    def aligner(self) -> Aligner:
        """What turns a photo into this model's crop."""

    @abstractmethod
    def embed(self, crops: Pixels) -> Vectors:
        """[photos, height, width, 3] to [photos, dimension], by the fastest faithful route."""

    @abstractmethod
    def embed_natively(self, crops: Pixels) -> Vectors:
        """The same, in the runtime that the model's owner deploys."""

    @abstractmethod
    def split(self, layers: Layers) -> SplitNetwork:
        """Cut the network so that its last block, its late ones or all of them can train."""
