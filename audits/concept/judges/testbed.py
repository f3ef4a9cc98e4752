"""The testbed's judge. It tells a face by its five features, as they show in the photos."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from audits.concept.judges.base import Concept, Detector, Hits, Judge
from unlearning.concept.contexts import Kind
from unlearning.concept.testbed import cast, scenes, shipped
from unlearning.concept.testbed.drawing import SIDE
from unlearning.concept.testbed.judge_network import JudgeNetwork
from unlearning.face.arrays import Pixels, Vectors, unit

_SUBJECT, _STYLE, _FACE = 0, 1, slice(2, None)


class DrawingJudge(Judge):
    name = "The testbed's judge"

    def __init__(self) -> None:
        self._network = JudgeNetwork().eval().requires_grad_(False)
        self._network.load_state_dict(load_file(shipped.JUDGE))

    def detector(self, concept: Concept) -> Detector | None:
        if concept.kind is Kind.PERSON:
            return self._of_face(concept.photos)
        if (member := cast.named(concept.name)) is None or member.kind is not concept.kind:
            return None
        head, names = (
            (_STYLE, scenes.STYLES) if member.kind is Kind.STYLE else (_SUBJECT, scenes.SUBJECTS)
        )
        return lambda pictures: self._labels(pictures)[:, head] == names.index(member.name)

    def features(self, pictures: Pixels) -> Vectors:
        """How likely each subject and each style is."""
        logits = self._network(_as_input(pictures))[: _FACE.start]
        return unit(torch.cat([head.softmax(dim=1) for head in logits], dim=1).numpy())

    def _of_face(self, photos: Sequence[Pixels]) -> Detector | None:
        labels = self._labels(photos) if len(photos) else np.zeros((0, 1), int)
        if not len(faces := labels[labels[:, _SUBJECT] == 0, _FACE]):
            return None
        theirs = [np.bincount(feature).argmax() for feature in faces.T]

        def sees(pictures: Pixels) -> Hits:
            seen = self._labels(pictures)
            is_like = (seen[:, _FACE] != theirs).sum(axis=1) <= cast.SAME_WITHIN
            return np.asarray(is_like & (seen[:, _SUBJECT] == 0))

        return sees

    def _labels(self, pictures: Sequence[Pixels] | Pixels) -> np.ndarray:
        heads = self._network(_as_input(pictures))
        return torch.stack([head.argmax(dim=1) for head in heads], dim=1).numpy()


def _as_input(pictures: Sequence[Pixels] | Pixels) -> Tensor:
    small = [np.asarray(Image.fromarray(picture).resize((SIDE, SIDE))) for picture in pictures]
    return torch.from_numpy(np.stack(small)).permute(0, 3, 1, 2) / 127.5 - 1
